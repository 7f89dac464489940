package checkcmd

import (
	"context"
	"net"
	"regexp"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A cause is the kind of fault that keeps data from a backend.
// docs/reference/command.md lists them, and scripts may match them.
type cause string

const (
	causeDNS         cause = "DNS"
	causeNetwork     cause = "network"
	causeProxy       cause = "proxy"
	causePort        cause = "port"
	causeTLS         cause = "TLS"
	causeProtocol    cause = "protocol"
	causePath        cause = "path"
	causeCredentials cause = "credentials"
	causeBackend     cause = "backend"
)

// A finding is what is known of one endpoint. It has no cause if the endpoint works.
type finding struct {
	cause cause
	// advice is this package's own text, and evidence that of the wire or the server.
	advice, evidence string
}

const (
	usualPorts      = "OTLP/HTTP is usually on port 4318, and gRPC on 4317."
	headersVariable = "OTEL_EXPORTER_OTLP_HEADERS"
)

// diagnose tries the destination, and explains what happened.
func diagnose(ctx context.Context, d *config.Destination) (f finding) {
	o := probe(ctx, *d)
	var certain bool
	switch {
	case o.Verdict == wire.Accepted:
		certain = true
	case o.WebPage:
		f, certain = finding{cause: causePort, advice: "The answer is a web page, so this is likely a backend's user interface or a login page. " +
			"Check the port and the path. " + usualPorts}, true
	case o.NoAnswer || o.Unsent:
		f, certain = explainNoResponse(ctx, d, o)
	default:
		f, certain = explainRefusal(d, o)
	}
	if !certain {
		if other, ok := findVariant(ctx, d); ok {
			f = other.explain(d)
		}
	}
	if d.IsFallback && strings.Contains(f.advice, "_CERTIFICATE") {
		f.advice = "A fallback takes no certificate from the variables. It needs a server that the system trusts, or options in the program's code."
	}
	if o.Err != nil {
		f.evidence = o.Err.Error()
	}
	return f
}

// connectFailures are the failures to connect whose text leaves no doubt. gRPC gives its
// errors only as text, so text is what the two wires have in common. The first
// that fits decides.
var connectFailures = []struct {
	text   *regexp.Regexp
	cause  cause
	advice string
}{
	{regexp.MustCompile(`proxyconnect|failed to do connect handshake|invalid proxy address|Proxy Authentication Required`), causeProxy,
		"The proxy cannot be used. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."},
	{regexp.MustCompile(`lookup \S+( on \S+)?: |name resolver error|produced zero addresses`), causeDNS,
		"The name does not resolve. Check its spelling, and that this machine's DNS knows it."},
	{regexp.MustCompile(`connection refused|actively refused|connect: no such file`), causePort,
		"Nothing is listening there. Check the port, and that the backend is running. " + usualPorts},
	{regexp.MustCompile(`no route to host|network is unreachable|host is down|unreachable (network|host)`), causeNetwork,
		"This machine has no route to that address."},
	{regexp.MustCompile(`x509: certificate has expired|certificate is expired`), causeTLS,
		"The server's certificate has expired or is not valid yet, or this machine's clock is wrong."},
	{regexp.MustCompile(`x509: (certificate is (not )?valid for|cannot validate certificate for|certificate relies on legacy)|certificate name does not match`), causeTLS,
		"The server's certificate is for another name. Use that name in the endpoint."},
	{regexp.MustCompile(`failed to verify certificate`), causeTLS,
		"The server's certificate is not trusted. Name its authority's PEM file in OTEL_EXPORTER_OTLP_CERTIFICATE."},
}

var (
	timedOut     = regexp.MustCompile(`(?i)deadline ?exceeded|timeout|timed out`)
	tlsAlert     = regexp.MustCompile(`remote error: tls: `)
	noSharedALPN = regexp.MustCompile(`no application protocol|missing selected ALPN`)
)

// explainNoResponse explains a request that got no response. Unless it is certain, the
// server may just use another protocol, or differ on TLS.
func explainNoResponse(ctx context.Context, d *config.Destination, o outcome) (f finding, certain bool) {
	text := o.text()
	for _, known := range connectFailures {
		if known.text.MatchString(text) {
			return finding{cause: known.cause, advice: known.advice}, true
		}
	}
	switch {
	case timedOut.MatchString(text) && lookupFails(ctx, d):
		return finding{cause: causeDNS, advice: "The name was not resolved in time. Check this machine's DNS servers."}, true
	case timedOut.MatchString(text):
		return finding{cause: causeNetwork, advice: "No answer came in time. A firewall may be dropping the traffic, or the backend may be stuck."}, false
	case noSharedALPN.MatchString(text):
	case o.askedForCertificate && hasClientCertificate(d):
		return finding{cause: causeTLS, advice: "The server did not accept the client certificate."}, true
	case o.askedForCertificate:
		return finding{cause: causeTLS, advice: "The server wants a client certificate. Set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY."}, true
	case tlsAlert.MatchString(text):
		return finding{cause: causeTLS, advice: "The server refused the TLS handshake. Check the name, and the versions of TLS that it allows."}, true
	}
	return finding{cause: causePort, advice: "What is listening there does not speak OTLP. Check the port. " + usualPorts}, false
}

// lookupFails tells a timeout of the DNS from one of the server, which a request's
// error does not.
func lookupFails(ctx context.Context, d *config.Destination) bool {
	if isGRPCTarget(d) || proxyOf(d) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, min(d.Backend.AttemptTimeout, followUpTimeout))
	defer cancel()
	_, err := net.DefaultResolver.LookupHost(ctx, d.URL().Hostname())
	return err != nil
}

// isGRPCTarget reports whether the endpoint is one that only gRPC can read, such as
// a unix socket.
func isGRPCTarget(d *config.Destination) bool {
	return d.GRPC && (strings.Contains(d.Host, "/") || strings.HasPrefix(d.Host, "unix") || strings.HasPrefix(d.Host, "dns:"))
}

var (
	// emptyRefused is how a receiver, such as Loki, says that it wants some data.
	emptyRefused = regexp.MustCompile(`(?i)at least one|\bempty\b|\bno (valid )?(data|spans|metrics|logs|log records|streams)\b`)
	tenantWanted = regexp.MustCompile(`(?i)tenant|org.?id|api.?key|\btoken\b|unauthori[sz]ed`)
	formatWanted = regexp.MustCompile(`(?i)decompress|compression|content.?(type|encoding)|json encoding`)
	// otherVariant is how a gRPC server, or one that wants TLS, answers plain HTTP.
	otherVariant = regexp.MustCompile(`(?i)^HTTP 415 ([^:]*$|.*grpc)|^HTTP 400 .*(https|\bssl\b|\btls\b)`)
	// notGRPC is how grpc-go says that the response was plain HTTP.
	notGRPC = regexp.MustCompile(`unexpected HTTP status code|unexpected content-type|missing HTTP content-type`)
)

// explainRefusal is explainNoResponse for a response that is no success.
func explainRefusal(d *config.Destination, o outcome) (f finding, certain bool) {
	status, text := o.status(), o.Err.Error()
	badRequest := status == "400" || status == "422" || status == "INVALID_ARGUMENT"
	switch {
	case status == "401", status == "403", status == "UNAUTHENTICATED", status == "PERMISSION_DENIED", badRequest && tenantWanted.MatchString(text):
		return finding{cause: causeCredentials, advice: credentialsAdvice(d)}, true
	case status == "407":
		return finding{cause: causeProxy, advice: "The proxy wants credentials. Put them in its URL, in HTTP_PROXY."}, true
	case o.Verdict == wire.NotNow:
		return finding{cause: causeBackend, advice: "The backend, or a proxy before it, is down or busy. An exporter would keep its data and retry."}, true
	case d.GRPC && notGRPC.MatchString(text):
		return finding{cause: causeProtocol, advice: "The answer is not gRPC. Check the port, and that any proxy passes gRPC on. " + usualPorts}, false
	case !d.GRPC && otherVariant.MatchString(text):
		return finding{cause: causeProtocol, advice: "The server does not take this kind of request. Check the scheme, the port and OTEL_EXPORTER_OTLP_PROTOCOL."}, false
	case status == "415", (badRequest || status == "UNIMPLEMENTED") && formatWanted.MatchString(text):
		return finding{cause: causeProtocol, advice: "The server does not take this encoding or compression. " +
			"Check OTEL_EXPORTER_OTLP_PROTOCOL and OTEL_EXPORTER_OTLP_COMPRESSION."}, true
	case status == "404", status == "405", status == "UNIMPLEMENTED", status == "NOT_FOUND", strings.HasPrefix(status, "3"), strings.Contains(text, "unsupported path"):
		return finding{cause: causePath, advice: pathAdvice(d, status)}, true
	case o.Verdict == wire.BadData && emptyRefused.MatchString(text):
		return finding{advice: "The backend was reached, and refuses only the lack of data."}, true
	}
	return finding{cause: causeBackend, advice: "The server refused the request. Its own log may say why."}, true
}

func credentialsAdvice(d *config.Destination) string {
	variable := headersVariable
	if d.IsFallback {
		variable = "HOLDFAST_FALLBACK_HEADERS"
	}
	if len(d.Headers) == 0 {
		return "The server wants credentials or a tenant, and no header was sent. Set " + variable + ", as in Authorization=Bearer%20TOKEN."
	}
	return "The server did not accept the credentials or the tenant. Check " + variable + "."
}

var doubledPath = regexp.MustCompile(`/v1(/(traces|metrics|logs))?/v1/[a-z]+$`)

func pathAdvice(d *config.Destination, status string) string {
	switch {
	case d.GRPC:
		return "The server speaks gRPC, but does not take this signal. If that is as meant, choose the others with --signal."
	case strings.HasPrefix(status, "3"):
		return "The server redirects in a way that would not deliver the data. Use the URL that it redirects to; if that is a login page, set the credentials."
	case doubledPath.MatchString(d.Path):
		return "The endpoint is a base, to which /v1/traces and the like are added. Leave that part out."
	case !strings.HasSuffix(d.Path, "/v1/"+d.Signal.Name):
		return "A signal's own endpoint variable is used as it is, so it needs the whole path, which usually ends in /v1/" + d.Signal.Name + "."
	}
	return "The server has nothing at this path. It may want a prefix such as /otlp, or may not take this signal; --signal chooses the others."
}
