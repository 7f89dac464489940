package web

import (
	"bytes"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/guard"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// maxReadAhead bounds the memory that a waiting request's body takes.
const maxReadAhead = 64 << 10

// Shed returns middleware that runs each request in one of the bulkhead's places.
// A request that gets none, after the short wait that [resilience.NewBulkhead]
// describes, is answered with 503 and Retry-After, and its span is marked with
// [telemetry.RefusedByKey]. A nil bulkhead refuses nothing.
//
// A request whose client has gone is not started. Over HTTP/1.1, net/http notices
// that only once the request's body is read. So Shed reads a body of up to 64 KiB
// before the request waits, if its length is known and the client does not expect
// 100 Continue.
//
// A request gives up its place when the handler returns, flushes or hijacks, so
// that event streams and WebSockets cannot fill the bulkhead. Nor can slow clients.
// Once a request has spent 500 ms reading or writing, its place is free whenever it
// waits for its client. It takes one again to carry on, above the limit if need be,
// and no new request starts until fewer than the limit run. Bound how long such
// clients stay with the server's ReadTimeout and WriteTimeout.
func Shed(bulkhead *resilience.Bulkhead) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		if bulkhead == nil {
			return next
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			if ctx.Err() != nil || !bulkhead.TryAcquire() {
				readAhead(r)
				if guard.Acquire(ctx, bulkhead) != nil {
					refuse(ctx, w, telemetry.ComponentBulkhead, http.StatusServiceUnavailable, guard.DefaultHint)
					return
				}
			}
			place, body, given := &place{bulkhead: bulkhead}, new(requestBody), r.WithContext(ctx)
			defer place.leave()
			body.install(given, place)
			defer body.copyBack(r, given)
			next.ServeHTTP(place.wrap(w), given)
		})
	}
}

// readAhead moves a small body into memory, so that r's context ends if the client
// leaves. It waits no longer for the client than net/http would before it sent a
// refusal.
func readAhead(r *http.Request) {
	small := r.ContentLength > 0 && r.ContentLength <= maxReadAhead
	if r.ProtoMajor != 1 || !small || !hasBody(r) || r.Header.Get("Expect") != "" {
		return
	}
	// Outer middleware may have put in a body of another length, as by decompressing.
	start, err := io.ReadAll(io.LimitReader(r.Body, maxReadAhead))
	rest := io.Reader(r.Body)
	if err != nil {
		rest = failedReader{err}
	}
	r.Body = &struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), r.Body}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
