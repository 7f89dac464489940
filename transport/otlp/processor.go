package otlp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/selftrace"
)

const (
	// defaultSpanQueue rides out a pause of the batching goroutine under a
	// load that the SDK's 2,048 does not.
	defaultSpanQueue = 16384
	// ownSpanQueue is room apart, so that exporters' spans take none of it.
	ownSpanQueue = 8192
)

var (
	errSpanQueueFull = record.Typed("queue_full", errors.New("the span processor's queue is full (see sdktrace.WithMaxQueueSize)"))
	errOwnQueueFull  = record.Typed("queue_full", errors.New("the span processor's room for exporters' own spans is full"))
)

// NewSpanProcessor returns the SDK's batch span processor, improved for exp:
//
//   - It does not wait for each answer, so a slow collector cannot fill its queue.
//   - Its ForceFlush waits for the exporter's backlog too.
//   - Spans that it holds or drops are in the exporter's [Stats].
//
// It takes the SDK's options and OTEL_BSP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 spans unless they say otherwise.
func NewSpanProcessor(exp *TraceExporter, opts ...sdktrace.BatchSpanProcessorOption) sdktrace.SpanProcessor {
	p := &spanProcessor{exp: exp}
	p.user.full, p.own.full = errSpanQueueFull, errOwnQueueFull
	p.life, p.stop = context.WithCancel(context.Background())
	p.batcher = sdktrace.NewBatchSpanProcessor(handOver{p}, func(o *sdktrace.BatchSpanProcessorOptions) {
		if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
			o.MaxQueueSize = defaultSpanQueue
		}
		for _, opt := range opts {
			opt(o)
		}
		// The batcher drops without telling, so it is made never to: OnEnd
		// does the dropping, before the batcher's queue can fill.
		p.blocking, o.BlockOnQueueFull = o.BlockOnQueueFull, true
		p.user.limit, p.own.limit = int64(o.MaxQueueSize+o.MaxExportBatchSize), ownSpanQueue
		if !p.blocking {
			o.MaxQueueSize = int(p.user.limit + p.own.limit)
		}
	})
	return p
}

type spanProcessor struct {
	exp       *TraceExporter
	batcher   sdktrace.SpanProcessor
	blocking  bool
	user, own allowance
	// life ends the export calls that wait, as they do WithoutQueue.
	life    context.Context
	stop    context.CancelFunc
	stopped atomic.Bool
}

// allowance counts the spans that the batcher holds.
type allowance struct {
	held  atomic.Int64
	limit int64
	full  error
}

// allowanceOf returns nil for a span that is not to be exported.
func (p *spanProcessor) allowanceOf(s sdktrace.ReadOnlySpan) *allowance {
	id := s.SpanContext()
	if !id.IsSampled() {
		return nil
	}
	switch scope := s.InstrumentationScope(); selftrace.KindOf(s, id.TraceID(), &scope) {
	case selftrace.Echo:
		return nil
	case selftrace.Own:
		return &p.own
	}
	return &p.user
}

func (p *spanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (p *spanProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	a := p.allowanceOf(s)
	if a == nil || p.stopped.Load() {
		return
	}
	if a.held.Add(1) > a.limit && !p.blocking {
		a.held.Add(-1)
		p.exp.pipeline.Drop(1, a.full)
		return
	}
	p.exp.pipeline.Expect()
	p.batcher.OnEnd(s)
}

func (p *spanProcessor) ForceFlush(ctx context.Context) error {
	var err error
	flushErr := p.exp.pipeline.Flush(ctx, func(ctx context.Context) { err = p.batcher.ForceFlush(ctx) })
	if held := p.user.held.Load() + p.own.held.Load(); err != nil && held > 0 {
		return errors.Join(flushErr, fmt.Errorf("holdfast: %d spans %w in the span processor: %w", held, ErrQueued, err))
	}
	return flushErr
}

func (p *spanProcessor) Shutdown(ctx context.Context) error {
	p.stopped.Store(true)
	defer p.stop()
	var err error
	shutdownErr := p.exp.pipeline.Shutdown(ctx, func(ctx context.Context) {
		// Once it stops waiting for answers, handing over is quick. So it is
		// finished even if ctx has ended, and no span goes uncounted.
		defer context.AfterFunc(ctx, p.stop)()
		err = p.batcher.Shutdown(context.WithoutCancel(ctx))
	})
	return errors.Join(shutdownErr, err)
}

// handOver is the exporter that the batcher sees.
type handOver struct{ *spanProcessor }

func (h handOver) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	payload := h.exp.encode(spans)
	if payload.Skipped > 0 {
		for _, s := range spans {
			h.allowanceOf(s).held.Add(-1)
		}
	} else {
		h.own.held.Add(-int64(payload.OwnItems))
		h.user.held.Add(-int64(payload.Items - payload.OwnItems))
	}
	return h.exp.pipeline.HandOver(h.life, payload)
}

func (handOver) Shutdown(context.Context) error { return nil }
