package web

import (
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
)

var errRewind = errors.New("cannot rewind the request's body")

const methodQuery = "QUERY"

// idempotent reports whether req says that it can be sent twice without harm.
func idempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, methodQuery, http.MethodPut, http.MethodDelete:
		return true
	}
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		// A key with no values is net/http's way to say so without sending it.
		if values, ok := req.Header[name]; ok && (len(values) == 0 || values[0] != "") {
			return true
		}
	}
	return false
}

// throttled reports whether resp is from a server that works, and asks for less.
func throttled(resp *http.Response) bool {
	return resp.StatusCode == http.StatusTooManyRequests ||
		resp.StatusCode == http.StatusServiceUnavailable && retryafter.Parse(resp.Header, time.Now()) > 0
}

// unsupported reports whether status is one of the 5xx that a request brings on itself.
func unsupported(status int) bool {
	return status == http.StatusNotImplemented || status == http.StatusHTTPVersionNotSupported
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// transient reports whether another attempt might end differently. It lists
// what will not, because net/http exports few of its errors: a GOAWAY, a reset
// stream and a closed idle connection cannot be recognised.
func (s *settings) transient(err error) bool {
	if status, ok := errors.AsType[record.HTTPStatus](err); ok {
		return s.retries(int(status))
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return !untrusted && !notTLS && isServerFailure(err)
}

// malformed holds the starts of net/http's messages about a request that it
// cannot send. Nothing but the text tells these errors from the network's.
var malformed = []string{
	"unsupported protocol scheme",
	"net/http: invalid ",
	"http: no Host in request URL",
	"http: nil Request.",
	"http: ContentLength=",
	"http: Request.ContentLength=",
	"http: invalid Host header",
	"net/http: can't write control character",
	"invalid Trailer key",
	// HTTP/2 has its own.
	"invalid Host header",
	"invalid request :path",
	"invalid Connection request header",
	"invalid Transfer-Encoding request header",
	"invalid Upgrade request header",
	"request header list larger than",
	"http2: request body larger than",
}

// isServerFailure reports whether err says something about the server, as
// opposed to the request.
func isServerFailure(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		text := err.Error()
		if errors.Is(err, errRewind) || slices.ContainsFunc(malformed, func(start string) bool { return strings.HasPrefix(text, start) }) {
			return false
		}
	}
	return true
}
