package config

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// shortestUnguessable is the length from which a token may go into an owner.
// That has only 48 bits, which a great many such tokens share.
const shortestUnguessable = 16

var (
	// Headers with these words in their names choose a tenant, and are no secret
	// unless they have one of the other words too.
	tenantHeader = regexp.MustCompile(`tenant|org|account|project|dataset|database|namespace|stream|table|index|^host$`)
	secretHeader = regexp.MustCompile(`auth|key|token|secret|pass|credential|sign`)
)

// owner tells the data for this backend from other data in a shared spool. It
// stands for the first endpoint and for the headers, which may choose a tenant.
//
// An owner goes into file names, so it must be of no use in guessing a secret.
// Where a credential is too short for that, or is not known in advance, the
// program's own name stands in for it.
func (s *Settings) owner() spool.Owner {
	facts := []string{strings.ToLower(s.Host)}
	if !s.GRPC {
		facts = append(facts, s.Path)
	}
	hidden := s.HeaderFunc != nil || s.ClientCertificate != nil || s.TLS != nil && (len(s.TLS.Certificates) > 0 || s.TLS.GetClientCertificate != nil)
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if name != "user-agent" {
			value, ok := identifying(name, s.Headers[name])
			facts, hidden = append(facts, name, value), hidden || !ok
		}
	}
	if hidden {
		facts = append(facts, mainPackage(), s.Source.Name)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return spool.Owner(sum[:])
}

// identifying returns what of a header's value may go into an owner, if anything.
func identifying(name, value string) (_ string, ok bool) {
	if tenantHeader.MatchString(name) && !secretHeader.MatchString(name) {
		return value, true
	}
	token := value[strings.LastIndexByte(value, ' ')+1:]
	if strings.HasPrefix(strings.ToLower(value), "basic ") {
		decoded, _ := base64.StdEncoding.DecodeString(token)
		user, password, _ := strings.Cut(string(decoded), ":")
		// Some backends take a token as the user, and any short password.
		if token = user; len(password) >= shortestUnguessable {
			return user + ":" + password, true
		}
	}
	if len(token) >= shortestUnguessable {
		return token, true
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
