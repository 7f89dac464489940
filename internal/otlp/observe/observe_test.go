package observe_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/telemetry"
)

var errDown = errors.New("down")

// A rig is an observer inside a synctest bubble, and what came out of it.
type rig struct {
	*testing.T
	*observe.Observer
	recording *spantest.Recording

	mu      sync.Mutex
	reports []string
}

func inBubble(t *testing.T, test func(*rig)) {
	check.InBubble(t, func(t *testing.T) {
		r := &rig{T: t, recording: spantest.New()}
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.reports = append(r.reports, err.Error())
		}))
		r.Observer = observe.New(observe.Config{
			Signal:       encode.Traces,
			Source:       record.Source{Name: "e", Tracer: record.NewTracer(r.recording.TracerProvider), Meter: record.NewMeter(r.recording.MeterProvider)},
			Destinations: []observe.Destination{{Name: "primary"}},
			QueueBytes:   16 << 20,
			Forecast:     func(time.Time) (_ telemetry.Queue, _ telemetry.Forecast, _ bool) { return },
		})
		r.Start(func() record.Backlog { return record.Backlog{} })
		defer r.Close()
		test(r)
	})
}

// wantReports checks the reports since the last call.
func (r *rig) wantReports(want ...string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	check.Equal(r, "reports", r.reports, want)
	r.reports = nil
}

// deliver follows a batch through one request that takes a second.
func (r *rig) deliver(size int, own bool, began time.Time) {
	b := r.Spans.Queued(began, 1, size, own)
	r.Spans.RequestStarted([]*observe.Batch{&b}, began)
	ended := began.Add(time.Second)
	r.Spans.AttemptEnded(&b, observe.Attempt{Items: 1}, ended)
	r.Counts.Delivered(1)
	r.Spans.Finished(&b, ended)
}

func TestLossesAreAddedUpBetweenReports(t *testing.T) {
	inBubble(t, func(r *rig) {
		lose := func(items int, stopped bool, now time.Time) time.Time {
			r.Reports.Lost(ledger.Dropped(items, errDown).During(now, now))
			return r.Reports.Publish(observe.Condition{Stopped: stopped}, now)
		}
		now := time.Now()
		lose(1, false, now)
		r.wantReports("holdfast: e: 1 spans dropped: down")
		lose(2, false, now)
		next := lose(3, false, now.Add(time.Second))
		r.wantReports()
		check.Equal(r, "the next report", next.Sub(now), 30*time.Second)
		r.Reports.Publish(observe.Condition{}, next)
		r.wantReports("holdfast: e: 5 spans dropped: down")
		lose(4, true, next)
		r.wantReports("holdfast: e: 4 spans dropped: down")
	})
}

func TestAnOutageIsReportedOnceAndItsEndOnlyIfItWas(t *testing.T) {
	inBubble(t, func(r *rig) {
		now := time.Now()
		r.Reports.Publish(observe.Condition{Failing: true, Since: now, Failures: 1, Cause: errDown, Queued: 7}, now)
		r.Reports.Publish(observe.Condition{Since: now, Queued: 7}, now)
		r.wantReports()

		for failures := 2; failures < 100; failures++ {
			r.Reports.Publish(observe.Condition{Failing: true, Since: now, Failures: failures, Cause: errDown, Queued: 7}, now.Add(time.Duration(failures)*time.Second))
		}
		later := now.Add(2 * time.Minute)
		r.Reports.Publish(observe.Condition{Since: later, Queued: 7}, later)
		r.wantReports("holdfast: e: delivery is failing: down", "holdfast: e: delivery resumed after 2m0s, with 7 spans queued")
	})
}

func TestOwnSpansMakeNoMoreAndHaveBoundedRoom(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.deliver(100, true, time.Now())
		synctest.Wait()
		check.Equal(r, "spans for a batch of own spans", len(r.recording.Ended()), 0)

		own := encode.Payload{Data: []byte("own"), Items: 2, Own: true}
		hog := r.Spans.Queued(time.Now(), 1, 1<<20, true)
		check.Equal(r, "lost with no room", r.Spans.Admit(own).Items, 2)
		r.Spans.Finished(&hog, time.Now())
		check.Equal(r, "lost with room again", r.Spans.Admit(own).Items, 0)
	})
}

// stuckProcessor is a span processor that is stuck until open is closed.
type stuckProcessor struct {
	sdktrace.SpanProcessor
	open chan struct{}
}

func (p stuckProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) { <-p.open }
func (stuckProcessor) OnEnd(sdktrace.ReadOnlySpan)                       {}

func TestAStuckSpanProcessorHoldsUpNothingAndCostsOnlySpans(t *testing.T) {
	inBubble(t, func(r *rig) {
		const batches = 5000
		stuck, began := stuckProcessor{open: make(chan struct{})}, time.Now()
		r.recording.TracerProvider.RegisterSpanProcessor(stuck)
		for range batches {
			r.deliver(100, false, began)
		}
		r.Reports.Warn("kind", errDown)
		r.wantReports("holdfast: e: down")
		check.Equal(r, "items counted", r.recording.Metric(r, "otel.sdk.exporter.span.exported"), batches)

		time.Sleep(time.Hour)
		close(stuck.open)
		synctest.Wait()
		calls := r.recording.Calls()
		check.Equal(r, "some spans were recorded, and the rest left out", 0 < len(calls) && len(calls) < batches/2, true)
		check.Equal(r, "spans that began and did not end", len(r.recording.Started())-len(r.recording.Ended()), 0)
		check.Equal(r, "a late span's true end", calls[0].EndTime().Sub(began), time.Second)
	})
}
