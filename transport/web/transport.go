package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// maxDrainBytes is how much of a discarded body is worth reading to keep its
// connection.
const maxDrainBytes = 64 << 10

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
// A request is repeated only if it has an idempotent method, an Idempotency-Key
// or X-Idempotency-Key header, or [WithReplayIf] accepts it, and only if its
// body can be rewound with GetBody.
//
// The idempotent methods are GET, HEAD, OPTIONS, TRACE, PUT and DELETE.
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
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := &exchange{transport: t, req: req}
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
	if x.sent == 0 && req.Body != nil {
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
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace:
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

// exchange is the state of one RoundTrip.
type exchange struct {
	transport *Transport
	req       *http.Request
	upload    *upload // nil unless the request's body is watched
	sent      int
	resp      *http.Response // of the latest attempt, until it is discarded
	baseErr   error          // of the latest attempt
}

// send makes one attempt.
func (x *exchange) send(ctx context.Context) error {
	req := x.req.WithContext(ctx)
	if x.sent++; x.sent > 1 && hasBody(req) {
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return fmt.Errorf("%w: %w", errRewind, err)
		}
	}
	if x.transport.breaker != nil || x.transport.hosts != nil {
		x.upload = watchUpload(req)
	}
	resp, err := roundTripWithin(x.transport.timeout, x.transport.baseOrDefault(), req) //nolint:bodyclose // discard or the caller closes it
	if x.baseErr = err; err != nil {
		return err
	}
	if resp == nil {
		return fmt.Errorf("%T returned neither a response nor an error", x.transport.baseOrDefault())
	}
	x.resp = resp
	if resp.StatusCode < http.StatusInternalServerError && !x.transport.retries(resp.StatusCode) {
		return nil
	}
	return resilience.RetryAfter(record.HTTPStatus(resp.StatusCode), retryafter.Parse(resp.Header, time.Now()))
}

func (x *exchange) retryable(err error) bool {
	return x.transport.transient(err) && x.transport.replayable(x.req)
}

// BreakerResult implements [option.Protocol].
func (x *exchange) BreakerResult(err error) circuit.Result {
	if !isServerFailure(err) || x.resp == nil && x.upload != nil && x.upload.failed.Load() {
		return circuit.Unknown
	}
	return circuit.Failure
}

// KeepPermit implements [option.PermitKeeper].
func (x *exchange) KeepPermit(permit breaker.Permit) { reportAfterBody(x.req, x.resp, permit) }

// AttemptAttributes implements [option.Protocol].
func (x *exchange) AttemptAttributes() []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if x.resp != nil {
		attrs = append(attrs, semconv.HTTPResponseStatusCodeKey.Int(x.resp.StatusCode))
	}
	if x.sent > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCountKey.Int(x.sent-1))
	}
	return attrs
}

// discard closes the latest response, after reading it so that its connection
// can be used again. The reading may take as long as the wait, and no longer.
func (x *exchange) discard(_ int, _ error, wait time.Duration) {
	resp := x.resp
	x.resp = nil
	if resp == nil || resp.Body == nil {
		return
	}
	closed := make(chan struct{})
	closeBody := func() {
		defer close(closed)
		resp.Body.Close()
	}
	tooSlow := time.AfterFunc(wait, closeBody)
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrainBytes) // a failure costs only the connection
	if tooSlow.Stop() {
		closeBody()
	}
	<-closed
}

// stoppedError says why the attempts stopped, and how the last one failed.
type stoppedError struct{ error }

func (e stoppedError) Error() string { return record.Message(e.error) }
func (e stoppedError) Unwrap() error { return e.error }

// Timeout is for the method of url.Error, which does not unwrap.
func (e stoppedError) Timeout() bool { return timeout.Caused(e.error) }
