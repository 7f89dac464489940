package otlp_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// manyBatches is more deferred batches than an exporter keeps track of, so that it leaves the
// newest to the spool.
const manyBatches = 5200

func startWithSpool(r *rig, m *model) {
	m.serve(r)
	r.start(otlp.WithSpool(r.TempDir()), otlp.WithTracerProvider(noop.NewTracerProvider()))
}

func TestDeferredDataThatWasLeftToTheSpoolIsCountedAndArrivesInOrder(t *testing.T) {
	check.SkipUnlessSoak(t)
	inBubble(t, logs, protobufWire, func(r *rig) {
		m := &model{status: 400, refusesProgram: true}
		startWithSpool(r, m)
		m.steadily(r, 2, time.Second, manyBatches*time.Second)
		check.Equal(r, "deferred", r.Status().Deferred.Items, 2*manyBatches)
		m.change(func() { m.refusesProgram = false })
		r.sleep(time.Minute)
		m.wantGoodData(r, 0)
		m.wantBatchesInOrder(r)
	})
}

func TestDeltaPointsThatWereLeftToTheSpoolAreStillNotDivided(t *testing.T) {
	check.SkipUnlessSoak(t)
	// The good batch has the next one sent whole.
	const good, whole, end = manyBatches - 200, manyBatches - 199, manyBatches + 1
	inBubble(t, metrics, protobufWire, func(r *rig) {
		m := &model{status: 400, bad: func(id int) bool { return id != good && id < end }}
		r.signal = deltas
		startWithSpool(r, m)
		m.steadily(r, 1, time.Second, whole*time.Second)
		m.export(r, 2)
		m.steadily(r, 1, time.Second, (end-whole-2)*time.Second)
		m.steadily(r, 1, 10*time.Second, 5*time.Minute)
		check.Equal(r, "rejected", r.Stats().Rejected, end-1)
		for _, req := range r.collector.Requests() {
			if ids := idsIn(req); len(ids) == 1 && (ids[0] == whole || ids[0] == whole+1) {
				r.Fatalf("point %d was sent alone", ids[0])
			}
		}
	})
}

func TestFreshSpansPassABacklogThatIsBeingDeferred(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		m := (&model{status: 400, latency: 200 * time.Millisecond, down: true, maxAge: time.Minute}).serve(r)
		r.padding = strings.Repeat("x", 1000)
		r.start(otlp.WithoutSuccessSpans())
		m.steadily(r, 8, time.Second, 4*time.Minute)
		m.change(func() { m.down = false })
		m.steadily(r, 8, 10*time.Second, 10*time.Second)
		fresh := r.nextID
		m.steadily(r, 8, 10*time.Second, time.Minute)
		m.wantGoodData(r, fresh)
	})
}

func TestBatchesThatCannotBeDividedKeepTheirOrderWhileDeferred(t *testing.T) {
	for _, delta := range []bool{true, false} {
		inBubble(t, metrics, protobufWire, func(r *rig) {
			m := (&model{status: 400, latency: time.Millisecond, strictOrder: true, refusesProgram: true}).serve(r)
			if delta {
				r.signal = deltas
			} else {
				r.always = append(r.always, otlp.WithoutSplitting())
			}
			r.start()
			m.steadily(r, 3, 30*time.Second, 3*time.Minute)
			m.export(r, 3)
			r.sleep(14 * time.Second)
			m.change(func() { m.refusesProgram = false })
			r.sleep(time.Minute)
			m.wantGoodData(r, 0)
		})
	}
}

// The batch runs out of experiments, so the search goes on among deferred data.
func TestGoodItemsAmongManyBadOnesNeedNoNewData(t *testing.T) {
	for _, every := range []int{3, 5, 7, 9} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			m := (&model{status: 400, latency: time.Millisecond, bad: func(id int) bool { return id%every == 0 }}).serve(r)
			r.start(otlp.WithoutSuccessSpans())
			m.export(r, 100)
			r.sleep(25 * time.Minute)
			m.wantGoodData(r, 0)
		})
	}
}

func TestBadItemsUnderARetryableStatusAreNotTakenForALimit(t *testing.T) {
	for _, later := range []int{503, 400} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			m := (&model{status: 503, latency: 20 * time.Millisecond, bad: func(id int) bool { return id < 64 || id%23 == 11 }}).serve(r)
			r.start(otlp.WithoutSuccessSpans())
			m.steadily(r, 64, 20*time.Second, 20*time.Second)
			m.change(func() { m.status = later })
			m.steadily(r, 64, 20*time.Second, 5*time.Minute)
			r.wantReports("the backend refuses large requests", 0)
		})
	}
}

func TestShutdownFindsABadPointAtABackendThatRefusesCanaries(t *testing.T) {
	inBubble(t, metrics, protobufWire, func(r *rig) {
		m := (&model{status: 503, latency: 10 * time.Millisecond, refusesCanary: true, bad: below(1)}).serve(r)
		r.start(otlp.WithAnswerWait(time.Millisecond))
		for range 3 {
			m.export(r, 8)
		}
		check.ErrorHas(r, r.Shutdown(context.Background()), ": 1 ")
		m.wantGoodData(r, 0)
	})
}

func TestShutdownGetsDeferredDataPastARateLimit(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		m := (&model{status: 400, latency: 20 * time.Millisecond, spacing: 100 * time.Millisecond, refusesProgram: true}).serve(r)
		r.start(otlp.WithoutSuccessSpans())
		m.steadily(r, 16, 30*time.Second, 30*time.Second)
		m.change(func() { m.refusesProgram = false })
		m.export(r, 16)
		check.NoError(r, r.Shutdown(context.Background()))
		m.wantGoodData(r, 0)
	})
}
