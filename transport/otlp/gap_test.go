package otlp_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// gapsIn returns the attributes of each gap in a request.
func gapsIn(req otlptest.Request) (gaps []map[string]any) {
	for _, span := range spansIn(req.Traces) {
		if span.Name() == telemetry.GapName {
			gaps = append(gaps, span.Attributes().AsRaw())
		}
	}
	for _, rl := range req.Logs.ResourceLogs().All() {
		for _, record := range rl.ScopeLogs().At(0).LogRecords().All() {
			if record.EventName() == telemetry.GapName {
				gaps = append(gaps, record.Attributes().AsRaw())
			}
		}
	}
	return gaps
}

func acceptedGaps(c *otlptest.Collector) (gaps []map[string]any) {
	for _, req := range c.Requests() {
		if req.Accepted {
			gaps = append(gaps, gapsIn(req)...)
		}
	}
	return gaps
}

// gapItems returns the lost items that c has been told of, by kind and reason.
func gapItems(c *otlptest.Collector) map[string]int64 {
	items := map[string]int64{}
	for _, gap := range acceptedGaps(c) {
		items[fmt.Sprint(gap["holdfast.gap.kind"], " ", gap["holdfast.gap.reason"])] += gap["holdfast.gap.items"].(int64)
	}
	return items
}

var refused = otlptest.Fail(http.StatusBadRequest, "bad data")

func TestTheBackendLearnsOfAGap(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.start(otlp.WithMaxAge(time.Minute), otlp.WithName("shop"))
		r.collector.Always(unavailable)
		for range 3 {
			r.sleep(time.Second)
			r.queue(1, 2)
		}
		r.sleep(5 * time.Minute)
		r.collector.Always(otlptest.Accept())
		r.sleep(5 * time.Minute)

		want := []map[string]any{{
			"holdfast.name": r.Status().Name, "holdfast.gap.items": int64(6), "holdfast.gap.kind": "dropped",
			"holdfast.gap.reason": "expired", "holdfast.gap.message": "the batch grew too old (see WithMaxAge)",
			"holdfast.gap.start": "2000-01-01T00:00:01Z", "holdfast.gap.end": "2000-01-01T00:00:03Z",
		}}
		if r.signal.name == "metrics" {
			want = nil
		}
		check.Equal(r, "gaps", acceptedGaps(r.collector), want)
		r.wantStats(otlp.Stats{Dropped: 6})
	})
}

func TestAGapHasTheProgramsResource(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		a := newApp(r, sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop")))).install(ours())
		r.collector.Script(otlptest.Partial(2, "too long"))
		a.emit(5)
		_ = a.provider.Shutdown(context.Background()) // it tells of the loss
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"rejected rejected": 2})
		for _, req := range r.collector.Requests() {
			check.Equal(r, "resource", req.Traces.ResourceSpans().At(0).Resource().Attributes().AsRaw(), map[string]any{"service.name": "shop"})
		}
	})
}

func TestGapsAreAddedUp(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Partial(1, "too long"))
		for range 600 {
			check.ErrorIs(r, r.export(2), otlp.ErrRejected)
			r.sleep(100 * time.Millisecond)
		}
		r.sleep(time.Hour)
		check.Equal(r, "items", gapItems(r.collector), map[string]int64{"rejected rejected": 600})
		check.Equal(r, "gaps", len(acceptedGaps(r.collector)), 6)
	})
}

func TestARefusedGapCausesNoOther(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithStrictRetries(), otlp.WithSpool(r.TempDir()))
		r.collector.Always(refused)
		check.ErrorIs(r, r.export(2), otlp.ErrRejected)
		r.sleep(time.Hour)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantRequestsAt(0, 10_000)
		r.wantStats(otlp.Stats{Rejected: 2})
	})
}

func TestAGapWaitsForAHint(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithMaxAge(time.Second))
		r.collector.Script(otlptest.Throttle(time.Minute))
		r.queue(1, 2)
		r.sleep(5 * time.Second)
		check.NoError(r, r.ForceFlush(context.Background()))
		r.sleep(time.Hour)
		r.wantRequestsAt(0, 60_000)
	})
}

func TestAFlushSendsGapsAndIsNotFailedByThem(t *testing.T) {
	for _, reply := range []otlptest.Reply{otlptest.Accept().After(time.Second), unavailable, otlptest.Hang()} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			r.start(otlp.WithStrictRetries())
			r.collector.Script(refused)
			r.collector.Always(reply)
			check.ErrorIs(r, r.export(2), otlp.ErrRejected)
			check.NoError(r, r.ForceFlush(context.Background()))
			if took := time.Since(r.began); took > 5*time.Second {
				r.Errorf("the flush took %v", took)
			}
			r.wantRequestsAt(0, 0)
		})
	}
}

func TestAGapThatHangsGivesWayToAFlush(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithStrictRetries(), otlp.WithConcurrency(1))
		r.collector.Script(refused, otlptest.Hang())
		check.ErrorIs(r, r.export(2), otlp.ErrRejected)
		r.sleep(10 * time.Second)
		r.queue(1, 2)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantStats(otlp.Stats{Rejected: 2, Delivered: 2})
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"rejected 400": 2})
	})
}

func TestGapsSurviveARestart(t *testing.T) {
	for _, withSpool := range []func(string) otlp.Option{otlp.WithSpool, otlp.WithSharedSpool} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			dir := r.TempDir()
			r.collector.Always(otlptest.Throttle(10 * time.Minute))
			for _, killed := range []bool{true, false, true} {
				r.start(withSpool(dir), otlp.WithMaxAge(time.Second))
				r.queue(2, 2)
				if r.sleep(2 * time.Second); killed {
					dir = r.afterKill(dir)
				}
				check.NoError(r, r.Shutdown(expired()))
			}
			r.collector.Always(otlptest.Accept())
			for range 2 {
				r.start(withSpool(dir))
				r.sleep(time.Minute)
				check.NoError(r, r.Shutdown(context.Background()))
			}
			check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped expired": 12})
			left, _ := filepath.Glob(filepath.Join(dir, "*", "*.*"))
			check.Equal(r, "files", left, nil)
		})
	}
}

func TestAKillLosesNoGapOfWhatTheSpoolDropped(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.padding = noise(10_000)
		r.start(otlp.WithSpool(dir), otlp.WithSpoolBytes(256<<10))
		for range 150 {
			r.queue(1, 1)
			r.sleep(2 * time.Millisecond)
		}
		before := r.Stats()
		dir = r.afterKill(dir)
		r.collector.Always(otlptest.Accept())
		r.start(otlp.WithSpool(dir))
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: before.Queued})
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped queue_full": before.Dropped})
	})
}

// A backend for logs refuses records far behind the newest that it has.
func TestAGapInLogsIsNotAheadOfTheBacklog(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start(otlp.WithMaxAge(time.Hour), otlp.WithoutSplitting(), otlp.WithConcurrency(1))
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		for range 90 {
			r.queue(1, 1)
			r.sleep(time.Minute)
		}
		r.collector.Always(otlptest.Accept().After(time.Second))
		r.sleep(time.Hour)
		var gapAt time.Time
		for _, req := range r.collector.Requests() {
			if ids := idsIn(req); len(ids) == 0 && req.Accepted {
				gapAt = req.Logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0).Timestamp().AsTime()
			} else if req.Accepted && r.began.Add(time.Duration(ids[0])*time.Minute).Before(gapAt) {
				r.Errorf("item %d came after a gap of %v", ids[0], gapAt)
			}
		}
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped expired": r.Stats().Dropped})
	})
}

func TestWithoutGaps(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithStrictRetries(), otlp.WithoutGaps())
		r.collector.Script(refused)
		check.ErrorIs(r, r.export(2), otlp.ErrRejected)
		r.sleep(time.Hour)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantRequestsAt(0)
	})
}
