package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

var errTooEarly = errors.New("held back until older log records have arrived")

// A request carries part of a batch, or one or more whole batches. The slices
// have an element for each part.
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

// abort cancels the request. Its batches will wait again.
func (r *request) abort() {
	r.canceled = true
	r.cancel()
}

// send builds the request and sends it. It runs without the lock, and so reads
// the batches only through the parts and refs.
func (r *request) send(ctx context.Context, signal *encode.Signal, files *store.Files) wire.Result {
	var result wire.Result
	if data, err := r.build(signal, files); err != nil {
		result = wire.Unsent(err)
	} else {
		if r.wantsResource {
			r.resource = bytes.Clone(encode.FirstResource(data))
		}
		out := wire.Request{Data: data, Resends: r.Resends}
		if len(r.Parts) > 1 {
			out.MaxBytes = backend.MaxMergedBytes
		}
		result = attempt(ctx, r.route.To, r.permit, out)
		r.HasDelta = result.Verdict != wire.Accepted && len(r.Parts) == 1 && signal.HasDelta(data)
	}
	if result.Verdict == wire.Accepted {
		for i, part := range r.Parts {
			r.refs[i].Delivered(part.Lo, part.Hi)
		}
		files.SaveProgress()
	}
	return result
}

// attempt makes the request that permit allows. It runs without the lock.
func attempt(ctx context.Context, to *backend.Destination, permit backend.Permit, out wire.Request) wire.Result {
	result := to.Send(ctx, permit, out)
	result.TimedOut = result.Verdict == wire.NotNow && !time.Now().Before(permit.TimesOut)
	if result.Err != nil {
		result.Err = record.Described(result.Err)
	}
	return result
}

// interrupted reports whether a result is only what canceling its request has caused.
func interrupted(result *wire.Result) bool { return result.Verdict == wire.NotNow && result.Hint == 0 }

func (r *request) build(signal *encode.Signal, files *store.Files) ([]byte, error) {
	pieces := make([][]byte, len(r.Parts))
	for i, part := range r.Parts {
		data, err := files.Read(&r.refs[i])
		if err != nil {
			r.unread = r.batches[i]
			if errors.Is(err, store.ErrUnreadable) {
				return nil, store.Unreadable(err)
			}
			return nil, record.Typed("disk", fmt.Errorf("reading the spool: %w", err))
		}
		if signal != encode.Traces {
			r.times = append(r.times, signal.FirstTime(data))
			if !r.NotAfter.IsZero() && r.times[i].After(r.NotAfter) {
				return nil, errTooEarly
			}
		}
		pieces[i] = data
		if !part.Whole() {
			pieces[i] = signal.Slice(data, part.Lo, part.Hi)
		}
	}
	if len(pieces) == 1 {
		return pieces[0], nil
	}
	return slices.Concat(pieces...), nil // protobuf requests laid end to end are one request
}
