package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
)

// longWord matches a part of a path that is too long to be an ordinary word.
var longWord = regexp.MustCompile(`[^/]{20,}`)

// PathTokens returns the parts of the path that may be secret. Some backends take their
// token there.
func (e *Endpoint) PathTokens() []string {
	return slices.DeleteFunc(longWord.FindAllString(e.Path+"/"+e.URL().Path, -1), func(word string) bool {
		return !strings.ContainsAny(word, "0123456789")
	})
}

// Target says how the holdfast command can reach d, whose files have that mark.
func (d *Destination) Target(mark spool.Mark) telemetry.Target {
	t := telemetry.Target{Signal: d.Signal.Name, Mark: mark.String(), Protocol: "http/protobuf", Needs: strings.Join(d.needs(), "; ")}
	u := d.URL()
	switch {
	case d.GRPC:
		t.Protocol, u.Path, u.RawPath = "grpc", "", ""
		if d.UsesTLS() {
			u.Scheme = "https"
		}
	case d.JSON:
		t.Protocol = "http/json"
	}
	// A gRPC target with a resolver's name does not say whether it has TLS.
	if d.connTarget() == "" && !strings.ContainsAny(d.Host, "/@") && !strings.HasPrefix(d.Host, "unix") && len(d.PathTokens()) == 0 {
		t.URL = u.String()
	}
	return t
}

// needs lists the settings of d that the command can get only from its variables.
func (d *Destination) needs() (needs []string) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(d.Headers)), func(name string) bool { return name == "user-agent" })
	if d.HeaderFunc != nil || d.HTTPClient != nil && !d.GRPC || d.GRPC && d.GRPCDialer.MayAuthenticate() {
		names = append(names, "any header that the program adds")
	}
	if len(names) > 0 {
		needs = append(needs, prefix+"HEADERS with "+strings.Join(names, ", "))
	}
	if d.UsesTLS() && (d.Roots != nil || d.TLS != nil && d.TLS.RootCAs != nil) {
		needs = append(needs, prefix+"CERTIFICATE")
	}
	if d.UsesTLS() && d.hasClientCertificate() {
		needs = append(needs, prefix+"CLIENT_CERTIFICATE and "+prefix+"CLIENT_KEY")
	}
	if d.Proxy != nil && !d.GRPC {
		needs = append(needs, "HTTPS_PROXY or HTTP_PROXY")
	}
	return needs
}

func (d *Destination) hasClientCertificate() bool {
	return d.ClientCertificate != nil || d.TLS != nil && (len(d.TLS.Certificates) > 0 || d.TLS.GetClientCertificate != nil)
}
