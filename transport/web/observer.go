package web

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/felixge/httpsnoop"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/guard"
	"github.com/holdfast/holdfast/internal/record"
)

const (
	// streamBytes is about what net/http buffers. Past it, the client is
	// receiving the response whether or not the handler flushes.
	streamBytes = 4 << 10
	// sniffBytes is what detecting a Content-Type takes.
	sniffBytes = 512
)

// responseObserver reports the result of one request to a breaker. A 5xx status
// is reported at once. Any other is reported when the handler returns or starts
// to stream, because a success just before each panic would keep resetting the
// breaker's count of failures.
type responseObserver struct {
	ctx     context.Context
	circuit guard.Circuit
	call    *guard.Call
	body    requestBody

	status      int // zero until the final one is known
	written     int
	writeFailed bool
	succeeded   bool // a success has been reported
}

// wrap returns a writer that has the same optional interfaces as w, and tells o
// what the handler writes.
func (o *responseObserver) wrap(w http.ResponseWriter) http.ResponseWriter {
	hooks := streamHooks(o.streaming)
	hooks.WriteHeader = func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
		return func(status int) {
			next(status)
			o.wroteHeader(status)
		}
	}
	hooks.Write = func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
		return func(p []byte) (int, error) { return o.write(len(p), func() (int, error) { return next(p) }) }
	}
	hooks.WriteString = func(next httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
		return func(s string) (int, error) { return o.write(len(s), func() (int, error) { return next(s) }) }
	}
	hooks.ReadFrom = func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
		return func(src io.Reader) (int64, error) { return o.readFrom(w, src, next) }
	}
	onFlushed := hooks.FlushError
	hooks.FlushError = func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
		return onFlushed(func() error { return o.send(next) })
	}
	return httpsnoop.Wrap(withFlushAndHijack(w), hooks)
}

// send calls f, which may wait for the client to read.
func (o *responseObserver) send(f func() error) error {
	o.call.Pause()
	defer o.call.Resume()
	err := f()
	o.writeFailed = o.writeFailed || err != nil && !errors.Is(err, http.ErrNotSupported)
	return err
}

func (o *responseObserver) write(size int, next func() (int, error)) (n int, err error) {
	o.wroteHeader(http.StatusOK)
	if o.written += size; o.written > streamBytes {
		o.streaming()
	}
	err = o.send(func() error {
		n, err = next()
		return err
	})
	return n, err
}

// readFrom copies src with next. If src fails before its first byte the handler
// can still send an error status, so the start is copied by hand. Wrapping src
// to watch for that byte would defeat sendfile.
func (o *responseObserver) readFrom(w io.Writer, src io.Reader, next httpsnoop.ReadFromFunc) (int64, error) {
	var start int64
	if o.status == 0 {
		var err error
		start, err = io.CopyBuffer(observedWriter{o, w}, io.LimitReader(src, sniffBytes), make([]byte, sniffBytes))
		if err != nil || start < sniffBytes {
			return start, err
		}
	}
	o.streaming()
	rest, err := next(src)
	o.writeFailed = o.writeFailed || err != nil
	return start + rest, err
}

type observedWriter struct {
	observer *responseObserver
	next     io.Writer
}

func (w observedWriter) Write(p []byte) (int, error) {
	return w.observer.write(len(p), func() (int, error) { return w.next.Write(p) })
}

func (o *responseObserver) wroteHeader(status int) {
	informational := status < http.StatusOK && status != http.StatusSwitchingProtocols
	if o.status != 0 || informational {
		return
	}
	o.status = status
	if unsupported(status) {
		o.call.Report(circuit.ErrInconclusive)
	} else if status >= http.StatusInternalServerError {
		o.report(record.HTTPStatus(status))
	}
}

func (o *responseObserver) streaming() {
	o.wroteHeader(http.StatusOK)
	if !o.succeeded {
		o.report(nil)
	}
}

// finish reports the result when the handler is done, unless that has happened
// already. returned is false if the handler panicked or exited its goroutine.
func (o *responseObserver) finish(returned bool) {
	switch {
	case returned:
		o.report(nil)
	case !o.succeeded:
		o.report(guard.ErrPanicked)
	case !o.writeFailed && !o.body.failed.Load(): // a proxy panics when it cannot reach its client
		o.circuit.ReportLate(o.ctx, guard.ErrPanicked)
	}
}

// report counts err, unless the client may have caused it.
func (o *responseObserver) report(err error) {
	ended := o.ctx.Err()
	if err == nil {
		err = ended // an answer that comes too late is no success
	}
	if err != nil {
		paused, mostlyPaused := o.call.Paused()
		if paused || o.body.failed.Load() || ended != nil && mostlyPaused {
			err = circuit.ErrInconclusive
		}
	}
	if o.call.Report(err) {
		o.succeeded = err == nil
	}
}
