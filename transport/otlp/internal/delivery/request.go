package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/observe"
	"github.com/holdfast/holdfast/transport/otlp/internal/schedule"
	"github.com/holdfast/holdfast/transport/otlp/internal/store"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

// A request carries part of a batch, or one or more whole batches. The slices
// have an element for each.
type request struct {
	permit  destination.Permit
	parts   []schedule.Part
	batches []*batch
	refs    []store.Ref
	spans   []*observe.Batch

	started time.Time
	cancel  context.CancelFunc
	// forFlush says that a flush was waiting when the request started, and
	// canceled that the exporter has canceled it.
	forFlush, canceled bool

	// These are set by send.
	size int
	// unreadable is the batch whose file kept the request from being built.
	unreadable *batch
}

// send builds the request and sends it. It runs without the lock, and so reads
// the batches only through the parts and refs.
func (r *request) send(ctx context.Context, signal *encode.Signal, to *destination.Destination) wire.Result {
	data, err := r.build(signal)
	var result wire.Result
	switch {
	case r.unreadable != nil:
		result = wire.Result{Verdict: classify.Refused, Err: record.Typed("unreadable", err), Unsent: true}
	case err != nil:
		result = wire.Result{Verdict: classify.Retry, Err: err, Unsent: true}
	default:
		r.size = len(data)
		result = to.Send(ctx, r.permit, wire.Request{Data: data, Resends: r.parts[0].Resends})
	}
	for i, part := range r.parts {
		if result.Verdict == classify.Accepted && part.Last() {
			r.refs[i].Erase()
		}
	}
	if result.Err != nil { // now, since finding the type calls methods of the application's errors
		result.Err = record.Typed(record.ErrorType(result.Err), result.Err)
	}
	return result
}

func (r *request) build(signal *encode.Signal) ([]byte, error) {
	pieces := make([][]byte, len(r.parts))
	for i, part := range r.parts {
		data, err := r.refs[i].Read()
		if err != nil {
			if errors.Is(err, store.ErrUnreadable) {
				r.unreadable = r.batches[i]
			}
			return nil, err
		}
		if pieces[i] = data; !part.Whole() {
			pieces[i] = signal.Slice(data, part.Lo, part.Hi)
		}
	}
	if len(pieces) == 1 {
		return pieces[0], nil
	}
	return slices.Concat(pieces...), nil // protobuf requests laid end to end are one request
}
