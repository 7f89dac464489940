package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/telemetry"
)

// A backend is a wire whose every answer takes the same time.
type backend struct {
	latency  time.Duration
	down     atomic.Bool
	inFlight atomic.Int64
	closed   atomic.Bool
}

func (b *backend) Send(ctx context.Context, _ wire.Request) wire.Result {
	b.inFlight.Add(1)
	defer b.inFlight.Add(-1)
	notNow := wire.Meaning{Verdict: wire.NotNow}
	select {
	case <-time.After(b.latency):
	case <-ctx.Done():
		return wire.Result{Meaning: notNow, Err: ctx.Err(), NoAnswer: true}
	}
	if b.down.Load() {
		return wire.Result{Meaning: notNow, Err: errors.New("down")}
	}
	return wire.Result{}
}

func (b *backend) Close() error {
	b.closed.Store(true)
	return nil
}

// open returns a pipeline of log records with the default settings, as changed by opts.
func open(t *testing.T, b *backend, opts ...config.Option) *delivery.Pipeline {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	s, _, err := config.Load(encode.Logs, opts)
	check.NoError(t, err)
	p, err := delivery.New(s.Config, []delivery.Target{{Name: "primary", Config: s.Destination, Wire: b}})
	check.NoError(t, err)
	t.Cleanup(func() { _ = p.Shutdown(t.Context(), nil) })
	return p
}

func records(n int) encode.Payload { return encode.LogRecords(make([]sdklog.Record, n)) }

func noQueue(s *config.Settings) { s.NoQueue = true }

func spoolIn(dir string) config.Option { return func(s *config.Settings) { s.Store.SpoolDir = dir } }

func asRelay(s *config.Settings) {
	s.SpoolOrRefuse, s.Store.NeverEvict, s.AnswerWait = true, true, 50*time.Millisecond
}

func TestWhatEachKindOfCallWaitsFor(t *testing.T) {
	const quick, slow = 10 * time.Millisecond, time.Minute
	export := (*delivery.Pipeline).Export
	handOver := func(p *delivery.Pipeline, ctx context.Context, payload encode.Payload) error {
		for range payload.Items {
			p.Expect()
		}
		return p.HandOver(ctx, payload)
	}
	delivered, queued := telemetry.Items{Delivered: 3}, telemetry.Items{Queued: 3}
	for name, c := range map[string]struct {
		call    func(*delivery.Pipeline, context.Context, encode.Payload) error
		option  config.Option
		spool   bool
		latency time.Duration
		takes   time.Duration
		err     error
		counts  telemetry.Items
	}{
		"an export gets its answer":          {call: export, latency: quick, takes: quick, counts: delivered},
		"an export leaves a slow one":        {call: export, latency: slow, takes: time.Second, counts: queued},
		"a processor waits for none":         {call: handOver, latency: quick, counts: queued},
		"without a queue a processor waits":  {call: handOver, option: noQueue, latency: 5 * time.Second, takes: 5 * time.Second, counts: delivered},
		"without a queue a slow one is lost": {call: export, option: noQueue, latency: slow, takes: 10 * time.Second, err: ledger.ErrDropped, counts: telemetry.Items{Dropped: 3}},
		"the relay gets its answer":          {call: export, option: asRelay, spool: true, latency: quick, takes: quick, counts: delivered},
		"the relay spools a slow one":        {call: export, option: asRelay, spool: true, latency: slow, takes: 50 * time.Millisecond, counts: queued},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				var opts []config.Option
				if c.option != nil {
					opts = append(opts, c.option)
				}
				if c.spool {
					opts = append(opts, spoolIn(t.TempDir()))
				}
				p, began := open(t, &backend{latency: c.latency}, opts...), time.Now()
				if err := c.call(p, t.Context(), records(3)); !errors.Is(err, c.err) {
					t.Errorf("got the error %v, want %v", err, c.err)
				}
				check.Equal(t, "time taken", time.Since(began), c.takes)
				synctest.Wait()
				check.Equal(t, "counts", p.Stats(), c.counts)
			})
		})
	}
}

func TestEveryItemIsInOneCountFromTheCallToTheNextStart(t *testing.T) {
	for _, spooled := range []bool{false, true} {
		t.Run(fmt.Sprint("spooled=", spooled), func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				var opts []config.Option
				if spooled {
					opts = append(opts, spoolIn(t.TempDir()))
				}
				b := &backend{latency: time.Millisecond}
				p := open(t, b, opts...)
				check.NoError(t, p.Export(t.Context(), records(2)))
				b.down.Store(true)
				check.NoError(t, p.Export(t.Context(), records(5)))
				check.ErrorIs(t, p.Flush(t.Context(), nil), delivery.ErrQueued)
				check.Equal(t, "counts in the outage", p.Stats(), telemetry.Items{Delivered: 2, Queued: 5})

				err := p.Shutdown(t.Context(), nil)
				check.Equal(t, "the wire is closed", b.closed.Load(), true)
				check.ErrorIs(t, p.Export(t.Context(), records(1)), delivery.ErrShutdown)
				if !spooled {
					check.ErrorIs(t, err, ledger.ErrDropped)
					check.Equal(t, "counts at the end", p.Stats(), telemetry.Items{Delivered: 2, Dropped: 5})
					return
				}
				check.NoError(t, err)
				next := open(t, new(backend), opts...)
				check.NoError(t, next.Flush(t.Context(), nil))
				check.Equal(t, "counts of the next start", next.Stats(), telemetry.Items{Delivered: 5})
			})
		})
	}
}

func TestAFlushSendsWhatItsFeedHandsOver(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		p := open(t, &backend{latency: time.Second})
		p.Expect()
		check.NoError(t, p.Flush(t.Context(), func(ctx context.Context) { check.NoError(t, p.HandOver(ctx, records(1))) }))
		check.Equal(t, "counts", p.Stats(), telemetry.Items{Delivered: 1})
	})
}

func TestTheRelaysFullSpoolHandsABatchBackUncounted(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := new(backend)
		b.down.Store(true)
		p := open(t, b, asRelay, spoolIn(t.TempDir()))
		check.NoError(t, p.Export(t.Context(), records(3)))
		p.LimitSpool(p.SpoolBytes())
		check.ErrorIs(t, p.Export(t.Context(), records(4)), delivery.ErrSpoolFull)
		check.Equal(t, "counts", p.Stats(), telemetry.Items{Queued: 3})
	})
}

func TestPipelinesThatShareAFlightLimitTakeTurns(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		payload, b := records(100), &backend{latency: 2 * time.Second}
		limit := delivery.NewFlightLimit(int64(len(payload.Data)))
		var pipelines []*delivery.Pipeline
		for range 5 {
			p := open(t, b, func(s *config.Settings) { s.FlightLimit, s.AnswerWait = limit, time.Millisecond })
			check.NoError(t, p.Export(t.Context(), records(100)))
			pipelines = append(pipelines, p)
		}
		check.Equal(t, "requests in flight", b.inFlight.Load(), 2) // an idle pipeline may pass the limit, up to twice
		time.Sleep(time.Minute)
		for _, p := range pipelines {
			check.Equal(t, "counts", p.Stats(), telemetry.Items{Delivered: 100})
		}
	})
}
