// Package delivery connects the parts under every exporter. It knows bytes and
// item counts, not signals or protocols, and leaves the decisions to the parts.
//
// A batch goes one way:
//
//	contract → intake → queue (store, scheduler) → sender (backend, wire) → queue → accounts
//
// One lock guards all of their state. No I/O and none of the application's code
// runs under it. An idle pipeline has no goroutine.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/flush"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/times"
	"github.com/holdfast/holdfast/resilience"
)

// Errors that package otlp exports, and documents.
var (
	ErrQueued     = errors.New("still queued")
	ErrNotSpooled = errors.New("not on disk")
	ErrShutdown   = errors.New("exporter is shut down")
)

// Config is a pipeline's settings. All must be valid: package config has the
// defaults and the checks.
type Config struct {
	Signal *encode.Signal
	Source record.Source

	Destination backend.Config
	Schedule    schedule.Config
	Store       store.Config

	Limiter    *resilience.Limiter
	AnswerWait time.Duration
	// FlushPatience is zero for the default.
	FlushPatience time.Duration
	NoQueue       bool
	NoGaps        bool
	// QuickFullBatches lets the call of a full batch return before AnswerWait.
	QuickFullBatches bool
	// SpoolOrRefuse is for callers that keep what is not taken, and have no spans of
	// the exporter's own. A batch then never waits in memory alone.
	SpoolOrRefuse bool
	// FlightLimit is nil for none.
	FlightLimit *FlightLimit
}

// Pipeline delivers one signal's batches. It is safe for concurrent use.
type Pipeline struct {
	*reporter
	// Reserve limits the waits of export calls and Shutdown.
	Reserve flush.Reserve

	signal *encode.Signal
	name   string
	// spoolDir is empty without a spool, or if the caller tells of what stays there.
	spoolDir string
	// life ends when sending stops for good.
	life        context.Context
	stopSending context.CancelFunc
	done        chan struct{} // closed when Shutdown has finished
	// These are the contracts of Export, HandOver and the exporters' own spans.
	exports, handOvers, own contract
	journaled               *journaled

	monitor      *monitor
	evictor      *store.Evictor
	maintainer   *store.Maintainer
	files        *store.Files
	ledger       *ledger.Ledger
	intake       *intake
	queue        *queue
	accounts     *accounts
	scheduler    *schedule.Scheduler
	destinations *backend.Group
	sender       *sender
	ownRequests  *ownRequests
	gapSender    *gapSender
	flusher      *flusher
	observer     *observe.Observer
}

// A Target is one of a pipeline's destinations.
type Target struct {
	Name string
	// Server holds its address, as attributes.
	Server []attribute.KeyValue
	Config backend.Config
	Wire   wire.Wire
}

// advance acts on the state as it is. It follows every change.
func (p *Pipeline) advance(now time.Time) (next time.Time) {
	p.accounts.collectDrops(now)
	stopped := p.life.Err() != nil
	if !stopped {
		next = p.evictor.Expire(now)
		next = times.Earliest(next, p.gapSender.dispatch(now))
		next = times.Earliest(next, p.sender.dispatch(p.flusher.active(), now))
		p.evictor.Trim()
	}
	next = times.Earliest(next, p.maintainer.Dispatch(p.scheduler.Behind(), now))
	next = times.Earliest(next, p.publish(now))
	if stopped {
		return time.Time{}
	}
	return next
}

// Signal returns the signal that the pipeline carries.
func (p *Pipeline) Signal() *encode.Signal { return p.signal }

// Export takes a batch. While the backend is healthy it waits for the answer.
// The error says what was lost of this batch before it returned, or that the
// batch could not be spooled.
func (p *Pipeline) Export(ctx context.Context, payload encode.Payload) error {
	_, err := p.Deliver(ctx, payload)
	return err
}

// Deliver is Export, and without a queue also returns the items that have arrived.
func (p *Pipeline) Deliver(ctx context.Context, payload encode.Payload) (schedule.Ranges, error) {
	c := new(call)
	err := p.exports.export(ctx, c, payload)
	return c.delivered, p.named(errors.Join(c.losses.Err(p.signal.Noun), err))
}

// ExportOwn takes a batch of the exporters' own spans, and does not wait. Sending
// the last batch causes such spans, so those that come too late are no loss.
func (p *Pipeline) ExportOwn(payload encode.Payload) {
	if payload.Items+payload.Skipped > 0 {
		_ = p.own.export(context.Background(), new(call), payload)
	}
}

// Expect counts an item that a processor has taken as queued.
func (p *Pipeline) Expect() { p.ledger.Expect(1) }

// HandOver takes a batch of expected items without waiting for the answer,
// unless there is no queue. Until Shutdown its problems are reported, not
// returned, because a processor would pass every one of them on.
func (p *Pipeline) HandOver(ctx context.Context, payload encode.Payload) error {
	contract := p.handOvers
	if payload.Own {
		contract = p.own
	}
	return p.named(contract.export(ctx, &call{expected: true}, payload))
}

// Flush calls feed, if it is not nil. Then it sends the backlog without the
// usual waits. The error counts what was lost meanwhile and what remains.
func (p *Pipeline) Flush(ctx context.Context, feed Feed) (err error) {
	if p.life.Err() != nil {
		return nil
	}
	f := p.flusher.begin(ctx, feed, false)
	p.spoolAll()
	reason := p.flusher.drain(ctx, f)
	p.monitor.awaitBriefly(func() bool { return !p.maintainer.Writing() })
	p.monitor.locked(func(time.Time) {
		if err = p.flusher.end(f).Err(p.signal.Noun); reason != nil {
			err = errors.Join(err, fmt.Errorf("%d %s %w: %w", p.ledger.Counts().Queued, p.signal.Noun, ErrQueued, reason))
		}
	})
	err = errors.Join(err, p.files.Sync(ctx))
	p.journals.Flush()
	ctx, cancel := context.WithTimeout(ctx, worker.Grace)
	defer cancel()
	p.observer.CatchUp(ctx)
	return p.named(err)
}

// spoolAll starts to write what is not on disk yet, since the process may be killed while a
// flush waits.
func (p *Pipeline) spoolAll() {
	p.journaled.spoolWaiting()
	p.monitor.update(func(time.Time) { p.maintainer.RetryNow() })
}

// Warn reports err to the error handler, unless a warning of that kind was reported lately.
func (p *Pipeline) Warn(kind string, err error) { p.reports.Warn(kind, err) }

func (p *Pipeline) named(err error) error { return observe.Named(p.name, err) }
