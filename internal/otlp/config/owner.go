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

// shortestUnguessable is the length from which a token may go into an owner.
// That has only 48 bits, which a great many such tokens share.
const shortestUnguessable = 16

// secretHeader matches the names of headers that may hold a credential. Any other
// may choose a tenant.
var secretHeader = regexp.MustCompile(`auth|api|key|token|secret|pass|credential|sign|cookie|session|licen[cs]e`)

// spoolOwner tells the data for this backend from other data in a shared spool. It
// stands for the first endpoint and for the headers, which may choose a tenant.
//
// An owner goes into file names, so it must be of no use in guessing a secret.
// Where a credential is too short for that, or is not known in advance, the
// names of the program and the exporter stand in for it.
func spoolOwner(d *Destination, exporterName string) spool.Owner {
	facts := []string{strings.ToLower(d.Host), d.Path}
	if d.GRPC {
		facts = []string{strings.ToLower(cmp.Or(d.connTarget(), d.Host))}
	}
	hidden := d.HTTPClient != nil || d.HeaderFunc != nil || d.GRPCDialer != nil && d.GRPCDialer.MayAuthenticate() ||
		d.ClientCertificate != nil || d.TLS != nil && (len(d.TLS.Certificates) > 0 || d.TLS.GetClientCertificate != nil)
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
	return spool.Owner(sum[:])
}

// identifying returns what of a header's value may go into an owner, and whether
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
