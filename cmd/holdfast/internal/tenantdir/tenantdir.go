// Package tenantdir names the directories in which a relay keeps its tenants' spools.
// A name holds the tenant's headers, such as "x-scope-orgid=acme", so that the data
// can never be there without them.
package tenantdir

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Parent is the directory in a relay's spool that has one for each tenant.
const Parent = "tenants"

// Name returns name=value pairs in order, with commas between them.
func Name(headers map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		pairs = append(pairs, name+"="+escape(headers[name]))
	}
	return strings.Join(pairs, ",")
}

// escape leaves only what every file system keeps apart. Some ignore case.
func escape(value string) string {
	var b strings.Builder
	for _, c := range []byte(value) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02x", c)
		}
	}
	return b.String()
}

// Parse returns the headers in a directory's name, with their names in lower case.
func Parse(dirName string) (headers map[string]string, ok bool) {
	headers = map[string]string{}
	for pair := range strings.SplitSeq(dirName, ",") {
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, false
		}
		headers[strings.ToLower(name)] = value
	}
	return headers, true
}
