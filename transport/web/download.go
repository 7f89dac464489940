package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/resilience"
)

// bodyFollows reports whether more of resp is still to arrive. After an upgrade
// the body is the connection itself, which is the caller's and must stay writable.
func bodyFollows(req *http.Request, resp *http.Response) bool {
	empty := resp.Body == nil || resp.Body == http.NoBody || req.Method == http.MethodHead ||
		resp.ProtoMajor == 2 && resp.ContentLength == 0 // HTTP/2 does not use NoBody
	return !empty && resp.StatusCode != http.StatusSwitchingProtocols
}

// reportAfterBody reports to a breaker how the body of resp ends. A success at
// the headers would keep resetting the count of a server whose bodies all fail.
func reportAfterBody(req *http.Request, resp *http.Response, permit resilience.Permit) {
	if !bodyFollows(req, resp) {
		permit.Report(nil)
		return
	}
	resp.Body = &download{body: resp.Body, ctx: req.Context(), permit: permit, finite: resp.ContentLength > 0}
}

// download is a response's body that reports its end to a breaker. Close may be
// called during a Read.
type download struct {
	body   io.ReadCloser
	ctx    context.Context
	permit resilience.Permit
	// finite says that the length is known. Any other body may be a stream of
	// events, in which silence is no fault.
	finite bool

	reading  stallClock
	reported atomic.Bool
}

func (d *download) Read(p []byte) (int, error) {
	tooLate := d.ctx.Err() != nil
	d.reading.start()
	defer d.reading.stop()
	n, err := d.body.Read(p)
	switch {
	case err == nil:
	case err == io.EOF: // a wrapped EOF is a body that broke
		d.report(nil)
	case tooLate: // the caller was slow, and the server may not have been
		d.report(circuit.ErrInconclusive)
	case errors.Is(d.ctx.Err(), context.Canceled) && d.stalled():
		d.report(ErrStalled)
	default:
		d.report(err)
	}
	return n, err
}

func (d *download) Close() error {
	switch {
	case d.stalled():
		d.report(ErrStalled)
	case d.reading.running() || d.ctx.Err() != nil: // the caller has stopped waiting
		d.report(circuit.ErrInconclusive)
	default: // the caller has all that it wants
		d.report(nil)
	}
	return d.body.Close()
}

func (d *download) stalled() bool { return d.finite && d.reading.stalled() }

func (d *download) report(err error) {
	if d.reported.CompareAndSwap(false, true) {
		d.permit.Report(err)
	}
}
