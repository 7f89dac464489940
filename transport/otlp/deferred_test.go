package otlp_test

import (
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
