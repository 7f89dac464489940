package delivery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Spans are recorded after the fact by a worker, with the true times. Ending
// one may re-enter this exporter through a processor that holds its lock while
// an export call waits, and delivery must not wait for that.
//
// If the worker falls far behind, new spans are left out. Those that have
// begun are always ended. Only the worker touches a record.Call.

// beginCall starts the span of b, unless it has one.
func (p *Pipeline) beginCall(b *batch) {
	if b.call != nil {
		return
	}
	source := p.cfg.Source
	call := &record.Call{Source: &source, Untraced: b.ownOnly()}
	call.MaxAttempts, _ = p.cfg.Policy.MaxAttempts()
	b.call = call
	born, items := b.born, b.items
	p.spans.post(func() {
		source.Attributes = append(slices.Clip(source.Attributes), telemetry.ItemsKey.Int(items))
		call.Begin(context.Background(), born)
	})
}

func (p *Pipeline) recordLaunch(f *flight) {
	if f.recorded = !p.spans.overloaded(); f.recorded {
		for _, part := range f.parts {
			p.beginCall(part.batch)
			call, start := part.batch.call, f.start
			p.spans.post(func() { call.BeginAttempt(start) })
		}
	}
	p.recordTransitions(f.parts[0].batch)
}

func (p *Pipeline) recordLanding(f *flight, i int, r *Result, wait record.Wait, now time.Time) {
	part := f.parts[i]
	if f.recorded {
		// The task must not keep f, and with it the data, while it waits.
		call, lost, items, took := part.batch.call, part.batch.lost, part.hi-part.lo, now.Sub(f.start)
		split, timed := items < part.file.Items, i == 0 && !r.Unsent
		result := &record.Result{Err: r.failure(), At: now, Wait: wait, Attributes: r.Attributes}
		p.spans.post(func() {
			if split {
				result.Attributes = append(slices.Clip(result.Attributes), telemetry.ItemsKey.Int(items))
			}
			if lost > 0 {
				call.Reveal()
			}
			call.EndAttempt(result)
			if timed {
				p.metrics.Request(took, result.Err)
			}
		})
	}
	p.recordTransitions(part.batch)
}

func (p *Pipeline) recordEnd(b *batch, now time.Time) {
	if b.call == nil && p.spans.overloaded() {
		return
	}
	p.beginCall(b)
	call, outcome, cause := b.call, cmp.Or(b.outcome, telemetry.OutcomeOK), b.cause
	var lost []attribute.KeyValue
	if b.lost > 0 {
		lost = append(lost, telemetry.LostKey.Int(b.lost))
	}
	p.spans.post(func() { call.End(outcome, cause, now, lost...) })
}

// recordTransitions records what the breaker did because of b, which is nil if
// a flush was the cause.
//
// Own spans must make no new ones, so their transitions only move the gauge.
// The exception is closing a breaker that is on record as open, which happens
// once, and without which it would seem open for ever.
func (p *Pipeline) recordTransitions(b *batch) {
	for _, t := range p.gate.breaker.TakeTransitions() {
		var call *record.Call
		traced := p.openOnRecord
		if b != nil {
			call, traced = b.call, !b.ownOnly() || p.openOnRecord && t.To == circuit.Closed
		}
		if !p.reports.overloaded() {
			p.reports.post(func() { p.cfg.Source.BreakerState(t.To) })
		}
		if !traced || p.spans.overloaded() {
			continue
		}
		p.openOnRecord = t.To != circuit.Closed
		p.spans.post(func() {
			var cause trace.SpanContext
			if call != nil {
				call.Reveal()
				cause = trace.SpanContextFromContext(call.Context())
			}
			p.cfg.Source.Transition(t, cause)
		})
	}
}
