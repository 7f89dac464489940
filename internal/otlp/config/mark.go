package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// shortestUnguessable is the length from which a token may go into a mark.
// That has only 48 bits, which a great many such tokens share.
const shortestUnguessable = 16

// secretHeader matches the names of headers that may hold a credential. Any other
// may choose a tenant.
var secretHeader = regexp.MustCompile(`auth|api|key|token|secret|pass|credential|sign|cookie|session|licen[cs]e`)

// spoolMark tells the data for this backend from other data in a shared spool. It
// stands for the first endpoint and for the headers, which may choose a tenant.
//
// A mark goes into file names, so it must be of no use in guessing a secret.
// Where a credential is too short for that, or is not known in advance, the
// names of the program and the exporter stand in for it.
//
// Stored files have these marks, so what goes into one must never change.
func spoolMark(d *Destination, exporterName string) spool.Mark {
	facts := endpointFacts(d)
	hidden := d.HTTPClient != nil || d.HeaderFunc != nil || d.GRPCDialer != nil && d.GRPCDialer.MayAuthenticate() || d.hasClientCertificate()
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		if name != "user-agent" {
			value, whole := identifying(name, d.Headers[name])
			facts, hidden = append(facts, name, value), hidden || !whole
		}
	}
	if hidden {
		facts = append(facts, mainPackage(), exporterName)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return spool.Mark(sum[:])
}

func endpointFacts(d *Destination) []string {
	if d.GRPC {
		return []string{strings.ToLower(cmp.Or(d.connTarget(), d.Host))}
	}
	return []string{strings.ToLower(d.Host), d.Path}
}

// identifying returns what of a header's value may go into a mark, and whether
// that is all of it.
func identifying(name, value string) (_ string, whole bool) {
	unguessable := func(word string) bool { return len(word) >= shortestUnguessable }
	if !secretHeader.MatchString(name) {
		return value, true
	}
	words := strings.Fields(value)
	if len(words) == 2 && strings.EqualFold(words[0], "basic") {
		decoded, _ := base64.StdEncoding.DecodeString(words[1])
		user, password, _ := strings.Cut(string(decoded), ":")
		if unguessable(password) {
			return string(decoded), true
		}
		// Some backends take a token as the user, and any short password.
		return user, unguessable(user)
	}
	if slices.ContainsFunc(words, unguessable) {
		return value, true
	}
	return "", false
}

// mainPackage names the program in a way that its next version will too.
func mainPackage() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Path
	}
	return ""
}
