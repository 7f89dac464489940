package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

var errTooEarly = errors.New("held back until older log records have arrived")

// mergeBuffers keeps a backlog's requests from being most of the program's garbage.
var mergeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A request carries part of a batch, or one or more whole batches, or none if ownRequests
// has made it. The slices have an element for each part.
type request struct {
	schedule.Request
	route   backend.Route
	permit  backend.Permit
	batches []*batch
	refs    []store.Ref
	spans   []*observe.Batch

	cancel context.CancelFunc
	// forFlush says that a flush was waiting when the request started, and
	// canceled that the exporter has canceled it.
	forFlush, canceled bool

	// unread is the batch whose file kept send from building the request.
	unread *batch
	// times are those of the batches that it has read, if they are logs or metrics.
	times []time.Time
	// resource is that of its data, if the gaps want one.
	resource      []byte
	wantsResource bool
}

// context returns the request's context, which ends with life or at its timeout.
func (r *request) context(life context.Context) (ctx context.Context) {
	ownOnly := !slices.ContainsFunc(r.batches, func(b *batch) bool { return !b.Own })
	ctx, r.cancel = context.WithDeadline(selftrace.Request(life, ownOnly), r.permit.TimesOut)
	return ctx
}

// abort cancels the request. Its batches will wait again.
func (r *request) abort() {
	r.canceled = true
	r.cancel()
}

// send builds the request and sends it. It runs without the lock, and so reads
// the batches only through the parts and refs.
func (r *request) send(ctx context.Context, signal *encode.Signal, files *store.Files) wire.Result {
	var result wire.Result
	if data, recycle, err := r.build(signal, files); err != nil {
		result = wire.Unsent(err)
	} else {
		if r.wantsResource {
			r.resource = bytes.Clone(encode.FirstResource(data))
		}
		out := wire.Request{Data: data, Resends: r.Resends}
		if len(r.Parts) > 1 {
			out.MaxBytes = backend.MaxMergedBytes
		}
		result = r.attempt(ctx, out)
		r.HasDelta = result.Verdict != wire.Accepted && len(r.Parts) == 1 && signal.HasDelta(data)
		recycle()
	}
	if result.Verdict == wire.Accepted {
		for i, part := range r.Parts {
			r.refs[i].Delivered(part.Lo, part.Hi)
		}
		files.SaveProgress()
	}
	return result
}

// attempt sends out. It runs without the lock.
func (r *request) attempt(ctx context.Context, out wire.Request) wire.Result {
	result := r.route.To.Send(ctx, r.permit, out)
	result.TimedOut = result.Verdict == wire.NotNow && !time.Now().Before(r.permit.TimesOut)
	if result.Err != nil {
		result.Err = record.Described(result.Err)
	}
	return result
}

// interrupted reports whether result is only what abort has caused.
func (r *request) interrupted(result *wire.Result) bool {
	return r.canceled && result.Verdict == wire.NotNow && result.Hint == 0
}

// build returns the request's protobuf, and a function to call once nothing refers to that.
func (r *request) build(signal *encode.Signal, files *store.Files) (data []byte, recycle func(), err error) {
	if len(r.Parts) == 1 {
		return r.readPart(0, signal, files)
	}
	merged := mergeBuffers.Get().(*bytes.Buffer)
	merged.Reset()
	merged.Grow(r.Size.Bytes)
	for i := range r.Parts {
		part, recyclePart, err := r.readPart(i, signal, files)
		if err != nil {
			return nil, nil, err
		}
		merged.Write(part) // protobuf requests laid end to end are one request
		recyclePart()
	}
	return merged.Bytes(), func() { mergeBuffers.Put(merged) }, nil
}

// readPart is build for one part.
func (r *request) readPart(i int, signal *encode.Signal, files *store.Files) (data []byte, recycle func(), err error) {
	whole, err := files.Read(&r.refs[i])
	if err != nil {
		r.unread = r.batches[i]
		if errors.Is(err, store.ErrUnreadable) {
			return nil, nil, store.Unreadable(err)
		}
		return nil, nil, record.Typed("disk", fmt.Errorf("reading the spool: %w", err))
	}
	if signal != encode.Traces {
		r.times = append(r.times, signal.FirstTime(whole))
		if !r.NotAfter.IsZero() && r.times[i].After(r.NotAfter) {
			return nil, nil, errTooEarly
		}
	}
	data = whole
	if part := r.Parts[i]; !part.Whole() {
		data = signal.Slice(whole, part.Lo, part.Hi)
	}
	return data, func() { r.refs[i].Recycle(whole) }, nil
}
