package web

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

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

// judge tells a breaker how one request went. A bad status is reported at once.
// A good one is held back until the handler returns or starts to stream,
// because a success just before each panic would keep resetting the count.
type judge struct {
	ctx     context.Context
	breaker *resilience.Breaker
	permit  resilience.Permit

	status   int // zero until the final one is known
	written  int
	reported bool
}

// watch returns a writer with the same abilities as w, that informs j.
func (j *judge) watch(w http.ResponseWriter) http.ResponseWriter {
	return httpsnoop.Wrap(expose(w), httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				next(status)
				j.wroteHeader(status)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				j.writing(len(p))
				return next(p)
			}
		},
		WriteString: func(next httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
			return func(s string) (int, error) {
				j.writing(len(s))
				return next(s)
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				j.streaming()
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				err := next()
				if !errors.Is(err, http.ErrNotSupported) {
					j.streaming()
				}
				return err
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, rw, err := next()
				if err == nil {
					j.streaming()
				}
				return conn, rw, err
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return j.readFrom(w, src, next) }
		},
	})
}

// readFrom copies src with next. If src fails before its first byte the handler
// can still send an error status, so the start is copied by hand. Wrapping src
// to watch for that byte would defeat sendfile.
func (j *judge) readFrom(w io.Writer, src io.Reader, next httpsnoop.ReadFromFunc) (int64, error) {
	var start int64
	if j.status == 0 {
		var err error
		start, err = io.CopyBuffer(struct{ io.Writer }{w}, io.LimitReader(src, sniffBytes), make([]byte, sniffBytes))
		if start > 0 {
			j.writing(int(start))
		}
		if err != nil || start < sniffBytes {
			return start, err
		}
	}
	j.streaming()
	rest, err := next(src)
	return start + rest, err
}

func (j *judge) wroteHeader(status int) {
	informational := status < http.StatusOK && status != http.StatusSwitchingProtocols
	if j.status != 0 || informational {
		return
	}
	j.status = status
	if status >= http.StatusInternalServerError {
		j.report(record.HTTPStatus(status))
	}
}

func (j *judge) writing(n int) {
	j.wroteHeader(http.StatusOK)
	if j.written += n; j.written > streamBytes {
		j.streaming()
	}
}

func (j *judge) streaming() {
	j.wroteHeader(http.StatusOK)
	j.report(nil)
}

// finish gives the verdict, if the response has not already.
func (j *judge) finish(returned bool) {
	switch {
	case returned && j.status == 0:
		j.report(j.ctx.Err()) // a handler that gave up in silence has not succeeded
	case returned:
		j.report(nil)
	case !j.reported:
		j.report(errPanicked)
	case j.status < http.StatusInternalServerError && j.breaker.State() == resilience.Closed:
		// The permit went on the stream's good start, so this needs another.
		// Only a closed breaker is asked: old news must not pass for a probe.
		if permit, err := j.breaker.Allow(j.ctx); err == nil {
			permit.Report(errPanicked)
		}
	}
}

func (j *judge) report(err error) {
	if !j.reported {
		j.reported = true
		j.permit.Report(err)
	}
}

// expose deals with a writer that offers its abilities only through Unwrap. An
// http.ResponseController would reach those without passing the hooks.
func expose(w http.ResponseWriter) http.ResponseWriter {
	switch w.(type) {
	case http.Flusher, http.Hijacker, io.ReaderFrom:
	case interface{ Unwrap() http.ResponseWriter }:
		return controlled{w}
	}
	return w
}

type controlled struct{ http.ResponseWriter }

func (c controlled) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c controlled) FlushError() error { return http.NewResponseController(c.ResponseWriter).Flush() }

func (c controlled) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
