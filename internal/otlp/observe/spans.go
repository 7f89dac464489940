package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// minOwnBytes leaves room for a full batch of own spans beside a tiny queue.
const minOwnBytes = 256 << 10

var errOwnSpansFull = record.Typed("queue_full", errors.New("the room for the exporter's own spans is full"))

// Spans records a span for each batch, attempt and breaker transition. If its
// worker falls far behind, new spans are left out; those that have begun are
// always ended.
//
// These spans may come back as data to export, and are then called own spans.
// They have an allowance apart from the queue, so that they evict nothing. A
// batch of nothing else gets no spans, so that an idle program falls silent.
type Spans struct {
	worker      *worker.Worker
	source      *record.Source
	metrics     *record.Exporter
	maxAttempts int

	ownBytes, ownLimit int64
	destinations       []tracedDestination
	// tracedActive is where the latest switch with a span led.
	tracedActive int
}

type tracedDestination struct {
	name string
	// attributes tell its attempts apart, if there are several destinations.
	attributes []attribute.KeyValue
	breaker    record.Source
	// tracedOpen says that the latest transition with a span left the breaker
	// open or half-open.
	tracedOpen bool
}

// A Batch is what Spans remembers of one batch.
type Batch struct {
	born            time.Time
	items, ownBytes int
	own             bool

	// call is nil until it is needed. Only the worker looks inside it.
	call *record.Call
	// attemptStart is zero unless an attempt is being recorded.
	attemptStart time.Time
	lost         int
	outcome      telemetry.Outcome
	cause        error
	// lostTo is the cause of the latest loss, also if the batch went on.
	lostTo error
	// operation is nil until a request has left.
	operation *record.Operation
	// ended says that the batch has ended, perhaps before its attempt did.
	ended bool
}

// Untraced stands for the batch of a request that has none, and that must cause
// no spans, as if it were of own spans only.
func Untraced() *Batch { return &Batch{own: true} }

// Admit returns the loss of a payload of own spans if their allowance is used up.
func (s *Spans) Admit(own encode.Payload) ledger.Loss {
	if s.ownBytes+int64(len(own.Data)) <= s.ownLimit {
		return ledger.Loss{}
	}
	return ledger.Dropped(own.Items, errOwnSpansFull)
}

// Queued begins to follow a batch of size bytes.
func (s *Spans) Queued(born time.Time, items, size int, own bool) Batch {
	b := Batch{born: born, items: items, own: own}
	if own {
		b.ownBytes = size
		s.ownBytes += int64(size)
	}
	return b
}

// RequestStarted begins an attempt for each batch in a request.
func (s *Spans) RequestStarted(batches []*Batch, now time.Time) {
	if s.worker.Overloaded() {
		return
	}
	for _, b := range batches {
		call := s.callOf(b)
		b.attemptStart = now
		s.worker.Post(func() { call.BeginAttempt(now) })
	}
}

// An Attempt is one batch's share of a request that has ended.
type Attempt struct {
	// Err is nil if it was accepted, and Unsent says that it never left.
	Err    error
	Unsent bool
	// Attributes are the protocol's.
	Attributes []attribute.KeyValue
	// Destination is the index of where it went.
	Destination int
	// Items is how many of the batch's items the request carried.
	Items int
	// Wait is what follows, if the batch backs off.
	Wait record.Wait
}

// AttemptEnded ends the attempt that RequestStarted began.
func (s *Spans) AttemptEnded(b *Batch, a Attempt, now time.Time) {
	if b.attemptStart.IsZero() {
		return
	}
	call, lost := b.call, b.lost
	items, split := a.Items, a.Items < b.items
	result := &record.Result{Err: a.Err, At: now, Wait: a.Wait, Attributes: a.Attributes}
	destination := s.destinations[a.Destination].attributes
	s.worker.Post(func() {
		result.Attributes = append(slices.Clip(result.Attributes), destination...)
		if split {
			result.Attributes = append(slices.Clip(result.Attributes), telemetry.ItemsKey.Int(items))
		}
		if lost > 0 {
			call.StartDeferredSpans()
		}
		call.EndAttempt(result)
	})
	if !a.Unsent {
		if b.operation == nil {
			b.operation = &record.Operation{Began: b.attemptStart}
		}
		op := b.operation
		op.Ended, op.Err, op.Attempt, op.Destination = now, a.Err, a.Attributes, destination
	}
	b.attemptStart = time.Time{}
	if b.ended {
		s.endCall(b, now)
	}
}

// Lost notes a loss for the batch's span. If gaveUp is not empty, it becomes
// the span's outcome.
func (b *Batch) Lost(loss ledger.Loss, gaveUp telemetry.Outcome) {
	b.lostTo = loss.Cause
	b.lost += loss.Items
	if gaveUp != "" {
		b.outcome, b.cause = gaveUp, fmt.Errorf("%w: %w", loss.Kind, loss.Cause)
	}
}

// Finished ends the batch's span, after that of an attempt in progress.
func (s *Spans) Finished(b *Batch, now time.Time) {
	s.ownBytes -= int64(b.ownBytes)
	b.ended = true
	if b.attemptStart.IsZero() {
		s.endCall(b, now)
	}
}

// LeftInSpool ends the span, if it has one, of a batch that will be read from
// the spool again, later or by the next run.
func (s *Spans) LeftInSpool(b *Batch, now time.Time) {
	if b.call == nil {
		s.ownBytes -= int64(b.ownBytes)
	} else {
		b.outcome, b.operation = telemetry.OutcomeCanceled, nil // the export has not ended
		s.Finished(b, now)
	}
}

// callOf starts the span of b, unless it has one.
func (s *Spans) callOf(b *Batch) *record.Call {
	if b.call == nil {
		source := *s.source
		call := &record.Call{Source: &source, MaxAttempts: s.maxAttempts, Untraced: b.own}
		born, items := b.born, b.items
		b.call = call
		s.worker.Post(func() {
			source.Attributes = append(slices.Clip(source.Attributes), telemetry.ItemsKey.Int(items))
			call.Begin(context.Background(), born)
		})
	}
	return b.call
}

func (s *Spans) endCall(b *Batch, now time.Time) {
	if b.call == nil && s.worker.Overloaded() {
		return
	}
	call, outcome, cause := s.callOf(b), cmp.Or(b.outcome, telemetry.OutcomeOK), b.cause
	lost, lostTo, op := b.lost, b.lostTo, b.operation
	if op != nil && op.Err == nil {
		op.Err = lostTo // as after a partial success
	}
	s.worker.Post(func() {
		var more []attribute.KeyValue
		if op != nil { // the span began with the first destination's address
			more = slices.Clip(op.Destination)
		}
		if lost > 0 {
			call.StartDeferredSpans()
			more = append(more, telemetry.LostKey.Int(lost))
		}
		if lostTo != nil && cause == nil {
			more = append(more, telemetry.LossMessageKey.String(record.Message(lostTo)))
		}
		call.End(outcome, cause, now, more...)
		if op != nil {
			s.metrics.Operation(*op)
		}
	})
}

// transition records t, unless own spans caused it. The exception is closing a
// breaker that a span shows as open, which happens once, and without which it
// would seem open for ever.
func (s *Spans) transition(d *tracedDestination, t circuit.Transition, cause *Batch) {
	var call *record.Call
	traced := d.tracedOpen
	if cause != nil {
		call, traced = cause.call, !cause.own || d.tracedOpen && t.To == circuit.Closed
	}
	if !traced || s.worker.Overloaded() {
		return
	}
	d.tracedOpen = t.To != circuit.Closed
	s.worker.Post(func() {
		if call != nil {
			call.StartDeferredSpans()
		}
		d.breaker.Transition(t, linkTo(call))
	})
}

// linkTo returns the span of a call, which may be nil or have none. It is for the worker.
func linkTo(call *record.Call) trace.SpanContext {
	if call == nil {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(call.Context())
}

// switched records a switch, unless own spans caused it. The exception, as for a
// breaker, is the return from a fallback that a span shows as in use.
func (s *Spans) switched(fromIndex, toIndex int, sw record.Switch, cause *Batch) {
	if cause != nil && cause.own && toIndex >= s.tracedActive || s.worker.Overloaded() {
		return
	}
	s.tracedActive = toIndex
	from, to := &s.destinations[fromIndex], &s.destinations[toIndex]
	source := *s.source
	source.Attributes = to.breaker.Attributes
	sw.From, sw.To = from.name, to.name
	var call *record.Call
	if cause != nil && sw.Cause != nil {
		call = cause.call
	}
	s.worker.Post(func() { source.Switch(sw, linkTo(call)) })
}
