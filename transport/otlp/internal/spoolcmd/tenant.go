package spoolcmd

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// tenantsDir, inside a relay's spool, has a spool for each tenant.
const tenantsDir = "tenants"

// A tenant is the headers that a relay passes on with some data.
type tenant map[string]string

// parseTenant reads the name of a tenant's directory: name=value pairs with commas
// between them, and the values percent-encoded.
func parseTenant(dirName string) (_ tenant, ok bool) {
	t := tenant{}
	for pair := range strings.SplitSeq(dirName, ",") {
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, false
		}
		t[strings.ToLower(name)] = value
	}
	return t, true
}

func (t tenant) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		pairs = append(pairs, name+"="+t[name])
	}
	return strings.Join(pairs, ",")
}
