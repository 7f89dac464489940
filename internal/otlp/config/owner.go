package config

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/setting"
)

// An Owner says whose the data in a spool is, so that it is still sent after the
// credentials have changed. Headers that are not credentials must match under every
// owner. With the zero value, data goes only to its own endpoint and credentials.
type Owner struct {
	// Name is the user's word for the owner, and lets the endpoint change too.
	Name string
	// Service is used if there is no Name. It is derived from the program's resource and
	// not chosen for this purpose, so the endpoint must stay the same.
	Service string
	// WholeDirectory makes all data in the directory this exporter's, whichever owner it
	// names. That includes all that earlier releases wrote, whose headers are not known.
	WholeDirectory bool
}

// SetSpoolOwner is the WithSpoolOwner option.
func (q *Queue) SetSpoolOwner(name string, p *Problems) {
	if q.Owner.Name = setting.Clean(name); q.Owner.Name == "" {
		p.Fail("WithSpoolOwner", errors.New("the name is empty"))
	}
}

// identity returns what decides which files an exporter adopts, and who may adopt its own.
//
// The exporter's name is part of the owner, since it is all that tells a program's
// exporters apart when a variable gives them one owner.
func (o Owner) identity(d *Destination, exporterName string, maxAge time.Duration) spool.Identity {
	terms := spool.Terms{Tenant: hash(tenantHeaders(d)), MaxAge: maxAge}
	if o.Name != "" {
		terms.Owner = hash([]string{"name", strings.ToLower(o.Name), exporterName})
	} else if o.Service != "" {
		terms.Owner = hash(append(endpointFacts(d), "service", o.Service, exporterName))
	}
	return spool.Identity{Mark: spoolMark(d, exporterName), Terms: terms, OwnsDirectory: o.WholeDirectory}
}

func hash(facts []string) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return binary.BigEndian.Uint64(sum[:])
}

// A header that is taken for a credential may change under an owner. A tenant's must not,
// so in doubt a header is not one. Stored files depend on these lists.
// Honeycomb's "team" and Uptrace's DSN are API keys.
var (
	surelyCredential = regexp.MustCompile(`(authorization|token|secret|password|api[-_]?key|honeycomb-team|dsn)$`)
	likelyCredential = regexp.MustCompile(`(auth|authentication|key|pass|credentials?|signature|cookie|session|licen[cs]e|jwt|bearer)$`)
	namesTenant      = regexp.MustCompile(`tenant|org|account|customer|project|workspace|team|dataset|namespace|stream|index|table|routing|partition|shard`)
)

func isCredential(header string) bool {
	return surelyCredential.MatchString(header) || likelyCredential.MatchString(header) && !namesTenant.MatchString(header)
}

// tenantHeaders returns the names and values of the headers that are not credentials. A
// value that may be a short secret all the same is left out, as it is from a mark.
func tenantHeaders(d *Destination) (facts []string) {
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		if name == "user-agent" || isCredential(name) {
			continue
		}
		value := d.Headers[name]
		if !namesTenant.MatchString(name) || likelyCredential.MatchString(name) {
			value, _ = identifying(name, value)
		}
		facts = append(facts, name, value)
	}
	return facts
}
