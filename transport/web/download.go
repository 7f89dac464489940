package web

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
)

// minStreamLife is how long a body must have been arriving to count as a live stream.
const minStreamLife = time.Second

// bodyFollows reports whether more of resp may still arrive. After an upgrade
// the body is the connection itself, which is the caller's and must stay writable.
func bodyFollows(req *http.Request, resp *http.Response) bool {
	empty := resp.Body == nil || resp.Body == http.NoBody || req.Method == http.MethodHead
	return !empty && resp.StatusCode != http.StatusSwitchingProtocols
}

// reportAfterBody reports to a breaker how the body of resp ends. A success at
// the headers would keep resetting the count of a server whose bodies all fail.
func reportAfterBody(req *http.Request, resp *http.Response, permit breaker.Permit) {
	empty := resp.ProtoMajor == 2 && resp.ContentLength == 0 // HTTP/2 does not use NoBody
	if empty || !bodyFollows(req, resp) {
		permit.Report(nil)
		return
	}
	resp.Body = &download{body: resp.Body, ctx: req.Context(), permit: permit, finite: resp.ContentLength > 0, began: time.Now()}
}

// download is a response's body that reports its end to a breaker. Close may be
// called during a Read.
type download struct {
	body   io.ReadCloser
	ctx    context.Context
	permit breaker.Permit
	// finite says that the length is known. Any other body may be a stream of
	// events, in which silence is no fault.
	finite bool
	began  time.Time

	reading, reported atomic.Bool
}

func (d *download) Read(p []byte) (int, error) {
	tooLate, since := d.ctx.Err() != nil, time.Now()
	d.reading.Store(true)
	defer d.reading.Store(false)
	if d.finite {
		d.permit.Resume()
		defer d.permit.Pause()
	}
	n, err := d.body.Read(p)
	switch {
	case err == nil:
	case err == io.EOF: // a wrapped EOF is a body that broke
		d.report(nil)
	case tooLate, d.outlivedDeadline(since): // the server may not have been slow
		d.report(circuit.ErrInconclusive)
	default:
		d.report(err)
	}
	return n, err
}

func (d *download) Close() error {
	if d.reading.Load() { // the caller has stopped waiting
		d.report(circuit.ErrInconclusive)
	} else { // the caller has all that it wants
		d.report(nil)
	}
	return d.body.Close()
}

// outlivedDeadline reports whether the caller's deadline has ended a stream that
// was alive: one that had delivered for longer than it has now been silent.
func (d *download) outlivedDeadline(silentSince time.Time) bool {
	// The clock decides, because http.Client's own timer may fire before the context's.
	deadline, ok := d.ctx.Deadline()
	if d.finite || !ok || time.Now().Before(deadline) {
		return false
	}
	return silentSince.Sub(d.began) > max(time.Since(silentSince), minStreamLife)
}

func (d *download) report(err error) {
	if d.reported.CompareAndSwap(false, true) {
		d.permit.Report(err)
	}
}
