package relay

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/tenantdir"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/record"
)

// longestID is the longest name that file systems allow.
const longestID = 255

// A tenantID is the name of a tenant's directory, which holds its headers. It is
// empty for senders that have none of the headers.
type tenantID string

// passHeaders are the names of the headers that identify a tenant, in lower case
// and in order.
type passHeaders []string

var (
	headerName = regexp.MustCompile(`^[a-z0-9._-]+$`)
	// Honeycomb's "team" and Uptrace's DSN are API keys.
	credentialName = regexp.MustCompile(`auth|token|secret|passw|credential|cookie|key|jwt|bearer|signature|session|dsn|honeycomb-team`)
	transportName  = regexp.MustCompile(`^(content-.*|grpc-.*|accept.*|proxy-.*|.*-bin|host|via|te|trailer|connection|keep-alive|upgrade|expect|transfer-encoding)$`)
	printable      = regexp.MustCompile(`^[ -~]+$`)
)

func parsePassHeaders(texts []string) (passHeaders, error) {
	var names passHeaders
	for _, text := range texts {
		name := strings.TrimSpace(strings.TrimSuffix(strings.ToLower(text), ":"))
		switch {
		case !headerName.MatchString(name): // it may have come with its value
			return nil, cli.Usagef("--pass-header: want a header's name alone, such as X-Scope-OrgID")
		case credentialName.MatchString(name):
			return nil, cli.Usagef("--pass-header %s: this header may hold a credential, and passed headers go to disk; "+
				"give the backend's credentials in OTEL_EXPORTER_OTLP_HEADERS", record.Clean(name))
		case transportName.MatchString(name):
			return nil, cli.Usagef("--pass-header %s: this header belongs to the transport", record.Clean(name))
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (names passHeaders) tenantOf(header http.Header) (tenantID, error) {
	refuse := func(format string, args ...any) (tenantID, error) {
		return "", receive.Refuse(http.StatusBadRequest, "tenant", fmt.Sprintf(format, args...))
	}
	headers := map[string]string{}
	for _, name := range names {
		values := slices.Compact(slices.Clone(header.Values(name)))
		switch {
		case len(values) > 1:
			return refuse("the header %s has several values", name)
		case len(values) == 0 || strings.TrimSpace(values[0]) == "":
		case !printable.MatchString(values[0]): // which gRPC could not send on
			return refuse("the header %s is not printable ASCII", name)
		default:
			headers[name] = strings.TrimSpace(values[0])
		}
	}
	if id := tenantdir.Name(headers); len(id) <= longestID {
		return tenantID(id), nil
	}
	return refuse("the tenant's headers are longer than the %d bytes that name its directory", longestID)
}

// headers returns false if no request could have had this ID, as with a directory
// that somebody else made.
func (id tenantID) headers() (map[string]string, bool) {
	if id == "" {
		return map[string]string{}, true
	}
	headers, _ := tenantdir.Parse(string(id)) // a failure shows below
	asSent := http.Header{}
	for name, value := range headers {
		asSent.Set(name, value)
	}
	passed, _ := parsePassHeaders(slices.Collect(maps.Keys(headers))) // likewise
	again, _ := passed.tenantOf(asSent)
	return headers, again == id
}

// String returns the ID as people would write it.
func (id tenantID) String() string {
	text, _ := url.PathUnescape(string(id))
	return text
}
