// Package delivery is the one pipeline under every exporter. It knows bytes
// and item counts, not signals or protocols.
//
// A batch goes from an export call (intake.go) into the queue (queue.go), past
// the gate (gate.go), onto the wire (flight.go), and its verdict into the
// books (books.go).
//
// One mutex guards all of that state, and every event ends in pump, which
// starts whatever may start and sets the one timer. No I/O and no user code
// runs under the mutex: requests have a goroutine each, and spans, reports and
// file removals go to workers. An idle pipeline has no goroutine.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// The errors that package otlp exports, and documents.
var (
	ErrRejected   = errors.New("rejected")
	ErrDropped    = errors.New("dropped")
	ErrQueued     = errors.New("still queued")
	ErrNotSpooled = errors.New("not on disk")
	ErrShutdown   = errors.New("exporter is shut down")
)

// Config is a pipeline's settings. All must be valid: package config has the
// defaults and the checks.
type Config struct {
	Signal *encode.Signal
	Source record.Source

	Policy          resilience.Retry
	Jitter          bool
	BreakerFailures int
	BreakerOpenFor  time.Duration
	HintCeiling     time.Duration
	Limiter         *resilience.Limiter

	Concurrency int
	// Ordered sends batches strictly in turn.
	Ordered bool
	// Split allows a request that is too large to be halved.
	Split bool
	// MergeBytes is the largest request to build from several batches.
	MergeBytes int

	AttemptTimeout time.Duration
	AnswerWait     time.Duration
	FlushPatience  time.Duration

	NoQueue    bool
	QueueBytes int64
	MaxAge     time.Duration
	SpoolDir   string
	SpoolBytes int64
}

// Pipeline delivers one signal's batches to one destination.
type Pipeline struct {
	cfg     Config
	wire    Wire
	spool   *spool.Dir // nil if there is none
	metrics *record.Exporter

	// life ends when Shutdown has stopped sending.
	life context.Context
	stop context.CancelFunc
	done chan struct{} // closed when Shutdown has finished

	spans, reports, removals worker

	// expected counts items that a span processor still holds.
	expected atomic.Int64

	mu      sync.Mutex
	queue   queue
	gate    gate
	books   books
	notices notices
	timer   *time.Timer
	flights []*flight
	callers int // export calls
	flushes []*flush
	// mergeBytes is cfg.MergeBytes, or less if the collector found that too much.
	mergeBytes int
	// behind says that a backlog has built up, by a failure or a slow answer,
	// so that export calls should not wait for their turn.
	behind bool
	// trouble is closed, and replaced, to release the export calls that wait.
	trouble chan struct{}
	// changed, if not nil, is closed by the next pump.
	changed       chan struct{}
	token, pacing bool // see paid
	openOnRecord  bool // see recordTransitions
	closed        bool // to new batches
	stopped       bool // sending
}

// New returns a pipeline that owns wire, and starts to send what its spool
// holds.
func New(cfg Config, wire Wire) (*Pipeline, error) {
	p := &Pipeline{cfg: cfg, wire: wire, mergeBytes: cfg.MergeBytes, done: make(chan struct{}), trouble: make(chan struct{})}
	var found spool.Contents
	if cfg.SpoolDir != "" {
		var err error
		if p.spool, found, err = spool.Open(cfg.SpoolDir); err != nil {
			return nil, errors.Join(fmt.Errorf("WithSpool: %w", err), wire.Close())
		}
	}
	p.life, p.stop = context.WithCancel(context.Background())
	p.queue.init(&p.cfg)
	p.gate.init(&p.cfg)
	p.cfg.Source.BreakerState(circuit.Closed)
	p.metrics = record.NewExporter(&p.cfg.Source, cfg.Signal.Kind, cfg.Signal.Unit, p.backlog)

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.replay(found, now)
	p.pump(now)
	return p, nil
}

// Signal returns the signal that the pipeline carries.
func (p *Pipeline) Signal() *encode.Signal { return p.cfg.Signal }

// pump acts on the state as it is now. Every change of state ends with it.
func (p *Pipeline) pump(now time.Time) {
	var wake time.Time
	if !p.stopped {
		expiry := p.expire(now)
		wake = earliest(expiry, p.dispatch(now))
		p.evict(now)
	}
	p.wakeAt(earliest(wake, p.publish(now)), now)
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *Pipeline) wakeAt(at, now time.Time) {
	switch {
	case at.IsZero() || p.stopped:
		if p.timer != nil {
			p.timer.Stop()
		}
	case p.timer != nil:
		p.timer.Reset(at.Sub(now))
	default:
		p.timer = time.AfterFunc(at.Sub(now), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.pump(time.Now())
		})
	}
}

// await unlocks until the next pump, the given time or the end of ctx.
func (p *Pipeline) await(ctx context.Context, until time.Time) {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-changed:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// Stats returns the books.
func (p *Pipeline) Stats() telemetry.Items {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.items()
}

func (p *Pipeline) items() telemetry.Items {
	items := p.books.Items
	items.Queued += p.expected.Load()
	return items
}

func (p *Pipeline) backlog() record.Backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	return record.Backlog{Items: p.items().Queued, MemoryBytes: p.queue.memory.used, DiskBytes: p.queue.disk.used}
}

// Status returns the pipeline's present state.
func (p *Pipeline) Status() telemetry.Status {
	p.mu.Lock()
	g := &p.gate
	status := telemetry.Status{
		Name:        p.cfg.Source.Name,
		Component:   telemetry.ComponentExporter,
		State:       telemetry.StateHealthy,
		Since:       g.since,
		Failures:    g.breaker.Failures(),
		MaxFailures: p.cfg.BreakerFailures,
		Items:       p.items(),
	}
	if p.stopped {
		status.State = telemetry.StateStopped
	} else if g.failing() {
		status.State = telemetry.StateFailing
	}
	if !p.stopped && time.Now().Before(g.opensAt) {
		status.NextTry, status.WaitSource = g.opensAt, g.closedBy
	}
	cause := g.cause
	p.mu.Unlock()
	if cause != nil {
		status.LastError = record.Message(cause)
	}
	return status
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
