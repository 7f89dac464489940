package web

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// Transport is an http.RoundTripper that retries. It is safe for concurrent
// use. The zero value retries over http.DefaultTransport with the zero policy.
type Transport struct {
	base   http.RoundTripper
	policy resilience.Retry
	hosts  *hostBreakers // nil without WithBreakerPerHost
	settings
}

// NewTransport returns a Transport that sends each attempt through base, or
// through http.DefaultTransport if base is nil.
//
// It retries when there is no response, or the status is 429, 502, 503 or 504,
// after the policy's delay or the server's Retry-After, whichever is longer.
//
// Any request is tried again if it got no connection, and so was never sent. One
// that may have been sent is repeated only if it has an idempotent method, an
// Idempotency-Key or X-Idempotency-Key header, or [WithReplayIf] accepts it. Its
// body must also have GetBody, or be the *os.File of a regular file.
//
// The idempotent methods are GET, HEAD, OPTIONS, TRACE, QUERY, PUT and DELETE.
// [http.NewRequest] sets GetBody for a *bytes.Buffer, *bytes.Reader or
// *strings.Reader.
//
// It does not retry an untrusted certificate, a server that does not speak TLS, a
// malformed request, or a response's body that fails. It reads up to 64 KiB of a
// discarded response during the wait, so that the connection can be reused.
func NewTransport(base http.RoundTripper, policy resilience.Retry, opts ...Option) *Transport {
	t := &Transport{base: base, policy: policy}
	for _, opt := range opts {
		opt(&t.settings)
	}
	if t.breaker != nil {
		t.call = append(t.call, resilience.WithBreaker(t.breaker))
	} else if t.perHost != nil {
		t.hosts = newHostBreakers(*t.perHost, t.call)
	}
	return t
}

// RoundTrip implements http.RoundTripper. If the last attempt got a response,
// that is returned unread, whatever its status. Otherwise the error is as
// [resilience.AttemptIf] describes. A response is discarded before the wait
// that follows it, so a breaker that opens during that wait gives an error.
//
// In spans, a status below 500 that is not retried, such as 404, has the outcome "ok".
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := &exchange{transport: t, req: req}
	if hasBody(req) && req.GetBody == nil {
		x.kept = keepBody(req.Body)
		defer x.kept.end()
	}
	host := hostPort(req.URL)
	name, attrs := describe(req.Method, host)
	opts := append(make([]resilience.Option, 0, 12), // room for the user's options saves an allocation
		resilience.WithName(name),
		resilience.WithAttributes(attrs...),
		resilience.WithOnRetry(x.discard),
		option.WithProtocol(x),
	)
	if t.hosts != nil {
		opts = append(opts, t.hosts.guard(host))
	}
	attempt := func(ctx context.Context) (struct{}, error) { return struct{}{}, x.send(ctx) }
	_, err := resilience.AttemptIf(req.Context(), t.policy, attempt, x.retryable, append(opts, t.call...)...)
	if x.sent == 0 && req.Body != nil && x.kept == nil {
		req.Body.Close() // base would have, and a RoundTripper must
	}

	// A failed response to a caller who has left could not be read anyway.
	ctxErr := req.Context().Err()
	if x.resp != nil && (ctxErr == nil || !errors.Is(err, ctxErr)) {
		return x.resp, nil
	}
	if x.resp != nil && x.resp.Body != nil {
		x.resp.Body.Close()
	}
	if errors.Is(x.baseErr, err) {
		return nil, err // as it is, for the type assertions in http.Client
	}
	return nil, stoppedError{err}
}

// CloseIdleConnections passes the call on to the base transport, so that
// http.Client's method of that name still works.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.baseOrDefault().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) baseOrDefault() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

// describe returns the name and the attributes of a request's spans. Of the URL
// they take only the host, since any other part may hold a secret.
func describe(method, host string) (string, []attribute.KeyValue) {
	method = cmp.Or(method, http.MethodGet)
	name := "HTTP " + method
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace, methodQuery:
	default: // the name labels metrics, and a proxy's clients can make methods up
		name, method = "HTTP", "_OTHER"
	}
	attrs := []attribute.KeyValue{
		telemetry.ComponentKey.String(string(telemetry.ComponentHTTP)),
		semconv.HTTPRequestMethodKey.String(method),
	}
	if host != "" {
		attrs = append(attrs, record.Server(host)...)
	}
	return name, attrs
}

func hostPort(u *url.URL) string {
	if u == nil {
		return ""
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// stoppedError says why the attempts stopped, and how the last one failed.
type stoppedError struct{ error }

func (e stoppedError) Error() string { return record.Message(e.error) }
func (e stoppedError) Unwrap() error { return e.error }

// Timeout is for the method of url.Error, which does not unwrap.
func (e stoppedError) Timeout() bool { return timeout.Caused(e.error) }
