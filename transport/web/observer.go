package web

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/felixge/httpsnoop"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
)

const (
	// streamBytes is about what net/http buffers. Past it, the client is
	// receiving the response whether or not the handler flushes.
	streamBytes = 4 << 10
	// sniffBytes is what detecting a Content-Type takes.
	sniffBytes = 512
)

var errPanicked = errors.New("the handler panicked or exited its goroutine")

// responseObserver reports the result of one request to a breaker. A 5xx status
// is reported at once. Any other is reported when the handler returns or starts
// to stream, because a success just before each panic would keep resetting the
// breaker's count of failures.
type responseObserver struct {
	ctx     context.Context
	breaker *resilience.Breaker
	permit  resilience.Permit

	status   int // zero until the final one is known
	written  int
	body     timedBody
	hang     hangWatch
	reported atomic.Bool // hang reports from a goroutine of its own
}

// wrap returns a writer that has the same optional interfaces as w, and tells o
// what the handler writes.
func (o *responseObserver) wrap(w http.ResponseWriter) http.ResponseWriter {
	return httpsnoop.Wrap(withFlushAndHijack(w), httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				next(status)
				o.wroteHeader(status)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				o.writing(len(p))
				return next(p)
			}
		},
		WriteString: func(next httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
			return func(s string) (int, error) {
				o.writing(len(s))
				return next(s)
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				o.streaming()
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				err := next()
				if !errors.Is(err, http.ErrNotSupported) {
					o.streaming()
				}
				return err
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, rw, err := next()
				if err == nil {
					o.streaming()
				}
				return conn, rw, err
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return o.readFrom(w, src, next) }
		},
	})
}

// readFrom copies src with next. If src fails before its first byte the handler
// can still send an error status, so the start is copied by hand. Wrapping src
// to watch for that byte would defeat sendfile.
func (o *responseObserver) readFrom(w io.Writer, src io.Reader, next httpsnoop.ReadFromFunc) (int64, error) {
	var start int64
	if o.status == 0 {
		var err error
		start, err = io.CopyBuffer(struct{ io.Writer }{w}, io.LimitReader(src, sniffBytes), make([]byte, sniffBytes))
		if start > 0 {
			o.writing(int(start))
		}
		if err != nil || start < sniffBytes {
			return start, err
		}
	}
	o.streaming()
	rest, err := next(src)
	return start + rest, err
}

func (o *responseObserver) wroteHeader(status int) {
	informational := status < http.StatusOK && status != http.StatusSwitchingProtocols
	if o.status != 0 || informational {
		return
	}
	o.status = status
	if status >= http.StatusInternalServerError {
		o.report(record.HTTPStatus(status))
	}
}

func (o *responseObserver) writing(n int) {
	o.wroteHeader(http.StatusOK)
	if o.written += n; o.written > streamBytes {
		o.streaming()
	}
}

func (o *responseObserver) streaming() {
	o.wroteHeader(http.StatusOK)
	o.report(nil)
}

// finish reports the result when the handler is done, unless that has happened
// already. returned is false if the handler panicked or exited its goroutine.
func (o *responseObserver) finish(returned bool) {
	switch {
	case returned && o.status == 0:
		o.report(o.ctx.Err()) // writing nothing is no success if the context has ended
	case returned:
		o.report(nil)
	case !o.reported.Load():
		o.report(errPanicked)
	case o.status < http.StatusInternalServerError && o.breaker.State() == resilience.Closed:
		// The permit was used to report a success when the stream began, so the
		// panic needs another. Only a closed breaker is asked, since a half-open
		// one would take this old request for its probe.
		if permit, err := o.breaker.Allow(o.ctx); err == nil {
			permit.Report(errPanicked)
		}
	}
}

func (o *responseObserver) report(err error) {
	if o.reported.CompareAndSwap(false, true) {
		// Once the client has given up waiting, a late response is still a failure.
		if hung := o.hang.err(); hung != nil {
			err = hung
		}
		o.permit.Report(err)
	}
}

// withFlushAndHijack adds those methods to a writer that offers them only
// through Unwrap. Otherwise an http.ResponseController would unwrap past the
// hooks, and the start of a stream would go unseen.
func withFlushAndHijack(w http.ResponseWriter) http.ResponseWriter {
	switch w.(type) {
	case http.Flusher, http.Hijacker, io.ReaderFrom:
	case interface{ Unwrap() http.ResponseWriter }:
		return controllerWriter{w}
	}
	return w
}

type controllerWriter struct{ http.ResponseWriter }

func (c controllerWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c controllerWriter) FlushError() error {
	return http.NewResponseController(c.ResponseWriter).Flush()
}

func (c controllerWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
