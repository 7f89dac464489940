package otlp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

type contract []struct {
	name string
	test func(*rig)
}

// TestContract holds every signal on every wire to the same behavior.
func TestContract(t *testing.T) {
	for _, c := range slices.Concat(exportCalls, backoff, verdicts, unclearAnswers, badData, sizes, fallbacks, limits, flushing, spooling) {
		t.Run(c.name, func(t *testing.T) { everywhere(t, c.test) })
	}
}

var exportCalls = contract{
	{"a call waits for a healthy collector", func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Accept().After(300 * time.Millisecond))
		r.queue(2, 5)
		r.wantElapsed(600 * time.Millisecond)
		check.Equal(r, "stats", r.Stats(), otlp.Stats{Delivered: 10})
		r.wantAllArrived()
		r.wantReports("", 0)
	}},
	{"an empty batch sends nothing", func(r *rig) {
		r.start()
		r.queue(1, 0)
		r.wantRequestsAt()
	}},
	{"a slow answer holds up one call, for a second", func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Accept().After(3 * time.Second))
		r.queue(3, 5)
		r.wantElapsed(time.Second)
		r.wantStats(otlp.Stats{Queued: 15})
		r.sleep(time.Minute)
		r.wantAllArrived()
	}},
	{"a call whose context ends leaves its batch queued", func(r *rig) {
		r.start(otlp.WithAnswerWait(time.Minute))
		r.collector.Always(otlptest.Accept().After(3 * time.Second))
		check.NoError(r, r.send(r.deadlineIn(2*time.Second), []int{0}, ""))
		check.NoError(r, r.send(r.deadlineIn(0), []int{1}, ""))
		r.wantElapsed(1800 * time.Millisecond) // which leaves a tenth, as Shutdown does
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 2})
	}},
	{"calls return at once in an outage, and wait again after it", func(r *rig) {
		r.start()
		r.collector.Always(unavailable)
		r.queue(20, 5)
		r.wantElapsed(0)
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Queued: 100})
		r.collector.Always(otlptest.Accept())
		r.sleep(5 * time.Second)
		r.wantAllArrived()
		r.collector.Script(otlptest.Fail(http.StatusBadRequest, "no"))
		check.ErrorHas(r, r.export(1), "still queued", "no")
	}},
	{"without a queue a call retries, then drops", func(r *rig) {
		r.start(otlp.WithoutQueue())
		r.collector.Script(unavailable, unavailable)
		r.queue(1, 2)
		r.wantElapsed(300 * time.Millisecond)

		r.collector.Always(unavailable)
		err := r.send(r.deadlineIn(time.Second), []int{7}, "")
		check.ErrorIs(r, err, otlp.ErrDropped, context.DeadlineExceeded)
		check.ErrorHas(r, err, "overloaded")
		r.collector.Always(otlptest.Hang())
		check.ErrorIs(r, r.export(3), otlp.ErrDropped)
		r.wantElapsed(11300 * time.Millisecond)
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 2, Dropped: 4})
		check.Equal(r, "outcomes", r.recording.Calls().Strings(telemetry.OutcomeKey), []string{"recovered", "dropped", "dropped"})
	}},
	{"headers are computed for each attempt", func(r *rig) {
		var calls atomic.Int32
		r.start(otlp.WithHeaders(map[string]string{"Tenant": "blue", "X-Token": "stale"}),
			otlp.WithHeaderFunc(func(context.Context) (map[string]string, error) {
				if n := calls.Add(1); n != 2 {
					return map[string]string{"x-token": fmt.Sprint("token-", n)}, nil
				}
				return nil, errors.New("the token source is down")
			}))
		r.collector.Script(unavailable)
		r.queue(1, 2)
		r.sleep(time.Second)
		r.wantAllArrived()
		var sent []string
		for _, req := range r.collector.Requests() {
			sent = append(sent, req.Header.Get("Tenant")+" "+req.Header.Get("X-Token"))
		}
		check.Equal(r, "headers", sent, []string{"blue token-1", "blue token-3"})
	}},
	{"a token that the server quotes stays secret", func(r *rig) {
		r.start(otlp.WithHeaders(map[string]string{"Authorization": "Bearer acme_hunter22", "Tenant": "acme"}), otlp.WithoutGaps())
		r.collector.Script(otlptest.Fail(http.StatusUnauthorized, "bad token acme_hunter22\x1b[2J"),
			otlptest.Partial(1, "acme_hunter22 is over quota"), otlptest.Fail(http.StatusServiceUnavailable, "see http://u:hunter33@h/?k=hunter44"))
		shown := fmt.Sprint(r.export(1), r.export(2), r.export(1), r.Status())
		r.sleep(time.Second)
		for _, span := range r.recording.Ended() {
			shown += fmt.Sprint(span.Status(), span.Attributes())
		}
		shown += fmt.Sprint(r.reports.with(""))
		if strings.Contains(shown, "hunter") || strings.Contains(shown, "\x1b") || !strings.Contains(shown, "is over quota") {
			r.Errorf("want the messages without secrets or escapes, got %q", shown)
		}
	}},
	{"every compression arrives", func(r *rig) {
		for compression, name := range map[otlp.Compression]string{otlp.GzipCompression: "gzip", otlp.ZstdCompression: "zstd"} {
			r.start(otlp.WithCompression(compression))
			r.queue(2, 50)
			header := r.collector.Requests()[r.nextID/50-1].Header
			check.Equal(r, "encoding", header.Get("Content-Encoding")+header.Get("Grpc-Encoding"), name)
		}
		r.wantAllArrived()
	}},
}

var verdicts = contract{
	{"with strict retries, any other answer is final, and is the call's error", func(r *rig) {
		r.start(otlp.WithStrictRetries(), otlp.WithoutGaps())
		for _, status := range []int{400, 405, 408, 409, 415, 422, 500, 501, 505, 400} {
			r.collector.Script(otlptest.Fail(status, "that will not do"))
			err := r.export(2)
			check.ErrorIs(r, err, otlp.ErrRejected)
			check.ErrorHas(r, err, "that will not do")
		}
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Rejected: 20})
		check.Equal(r, "requests", len(r.collector.Requests()), 10)
		check.Equal(r, "transitions", len(r.recording.Transitions()), 0)
		check.Equal(r, "outcome", r.recording.Calls().Strings(telemetry.OutcomeKey)[0], "permanent")
	}},
	{"with strict retries, a bad token cannot empty a backlog", func(r *rig) {
		for _, status := range []int{401, 403, 404} {
			r.start(otlp.WithStrictRetries())
			r.collector.Always(otlptest.Fail(status, "who are you"))
			r.collector.Script(unavailable)
			r.queue(50, 1)
			r.sleep(12 * time.Second)
			r.wantStats(otlp.Stats{Rejected: 6, Queued: 44}) // 4 open the breaker, and 2 probe it
			r.collector.Always(otlptest.Accept())
			r.sleep(5 * time.Second)
			r.wantStats(otlp.Stats{Rejected: 6, Delivered: 44})
		}
	}},
	{"a partial success is counted and never retried", func(r *rig) {
		r.start(otlp.WithBreaker(1, time.Minute), otlp.WithoutGaps())
		r.collector.Script(otlptest.Partial(0, ""), otlptest.Partial(0, "use a newer SDK"), otlptest.Partial(-4, ""),
			otlptest.Partial(3, "too old"), otlptest.Partial(1<<62, ""))
		r.queue(3, 10)
		check.ErrorHas(r, r.export(10), "3 ", "rejected", "too old")
		check.ErrorHas(r, r.export(10), "10 ", "rejected")
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 37, Rejected: 13})
		r.wantRequestsAt(0, 0, 0, 0, 0)
		r.wantReports("use a newer SDK", 1)
		check.Equal(r, "transitions", len(r.recording.Transitions()), 0)
	}},
	{"a batch that the collector finds too large is halved", func(r *rig) {
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if req.Items > 30 || slices.Contains(idsIn(req), 41) {
				return otlptest.Fail(http.StatusRequestEntityTooLarge, "")
			}
			return otlptest.Accept()
		})
		r.offer(1, 100)
		r.sleep(5 * time.Second)
		check.Equal(r, "delivered", r.Stats().Delivered, 99)
		check.Equal(r, "items", accepted(r.collector), append(upTo(0, 41), upTo(42, 100)...))
	}},
	{"a batch over the request size is halved before it is sent", func(r *rig) {
		r.start(otlp.WithMaxRequestSize(4000))
		r.padding = strings.Repeat("x", 500)
		r.queue(1, 40)
		r.wantAllArrived()
		r.padding = strings.Repeat("x", 5000)
		err := r.export(1)
		check.ErrorIs(r, err, otlp.ErrDropped)
		check.ErrorHas(r, err, "WithMaxRequestSize")
		r.wantStats(otlp.Stats{Delivered: 40, Dropped: 1})
		for _, req := range r.collector.Requests() {
			if req.Bytes > 4000 {
				r.Errorf("sent %d bytes", req.Bytes)
			}
		}
	}},
	{"splitting can be turned off", func(r *rig) {
		r.start(otlp.WithoutSplitting())
		r.collector.Always(otlptest.Fail(http.StatusRequestEntityTooLarge, ""))
		r.offer(1, 8)
		r.sleep(time.Minute)
		for _, req := range r.collector.Requests() {
			check.Equal(r, "a request is the batch or a canary", req.Items == 8 || isCanary(req), true)
		}
	}},
	{"a bad batch in a backlog loses nothing else", func(r *rig) {
		r.start()
		r.collector.Script(unavailable)
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			switch {
			case req.Items > 12:
				return otlptest.Fail(http.StatusRequestEntityTooLarge, "")
			case slices.Contains(idsIn(req), 20):
				return otlptest.Fail(http.StatusBadRequest, "bad item")
			}
			return otlptest.Accept()
		})
		r.queue(30, 2)
		r.sleep(time.Minute)
		r.wantAllArrivedBut(20)
		// Whether it is rejected too depends on how many requests are accepted after it.
		r.wantReports("are deferred", 1)
		check.Equal(r, "the words are reported", len(r.reports.with("bad item")) > 0, true)
	}},
}

var limits = contract{
	{"a full queue drops the oldest, and says so without flooding", func(r *rig) {
		r.start(otlp.WithQueueBytes(112_000))
		r.collector.Always(unavailable)
		r.padding = noise(9900)
		for range 100 {
			r.queue(1, 1)
			r.sleep(500 * time.Millisecond)
		}
		r.wantStats(otlp.Stats{Dropped: 90, Queued: 10})
		check.Equal(r, "queue_full metric", r.sdkMetric("exported", semconv.ErrorTypeKey.String("queue_full")), 90)
		check.Equal(r, "inflight metric", r.sdkMetric("inflight"), 10)
		if size := r.recording.Metric(r, "holdfast.queue.size"); size < 100_000 || size > 112_000 {
			r.Errorf("the queue's size is given as %d", size)
		}
		r.collector.Always(otlptest.Accept())
		r.sleep(time.Minute)
		check.Equal(r, "items", sorted(accepted(r.collector)), upTo(90, 100))
		check.Equal(r, "exported metric", r.sdkMetric("exported"), 100)

		reported := 0
		for _, report := range r.reports.with("the queue is full") {
			var n int
			_, err := fmt.Sscan(strings.Split(report, ": ")[2], &n)
			check.NoError(r, err)
			reported += n
		}
		check.Equal(r, "items reported", reported, 90)
		r.wantReports("the queue is full", 3)
	}},
	{"a batch larger than the queue is sent, but evicts nothing", func(r *rig) {
		r.start(otlp.WithQueueBytes(2000))
		r.queue(1, 200)
		r.collector.Always(unavailable)
		r.queue(1, 1)
		r.padding = noise(2000)
		check.ErrorIs(r, r.export(200), otlp.ErrDropped)
		r.wantStats(otlp.Stats{Delivered: 200, Dropped: 200, Queued: 1})
	}},
	{"a batch is dropped at an hour", func(r *rig) {
		r.start(otlp.WithHintCeiling(2 * time.Hour))
		r.collector.Always(otlptest.Throttle(2 * time.Hour))
		r.queue(2, 2)
		r.sleep(time.Hour - 1)
		r.wantStats(otlp.Stats{Queued: 4})
		r.sleep(1)
		r.wantStats(otlp.Stats{Dropped: 4})
		r.wantReports("too old", 1)
		check.Equal(r, "attempts", r.recording.Calls().Strings(telemetry.AttemptsKey), []string{"1", "0"})
		check.Equal(r, "outcomes", r.recording.Calls().Strings(telemetry.OutcomeKey), []string{"dropped", "dropped"})
	}},
	{"a policy's tries run out", func(r *rig) {
		r.start(otlp.WithPolicy(resilience.Tries(3).Base(time.Second)))
		r.collector.Always(unavailable)
		r.queue(1, 2)
		r.sleep(time.Minute)
		r.wantRequestsAt(0, 1000, 3000)
		r.wantStats(otlp.Stats{Dropped: 2})
		check.Equal(r, "outcome", r.recording.Calls().Strings(telemetry.OutcomeKey), []string{"exhausted"})
	}},
	{"WithRetry maps onto the policy and the age", func(r *rig) {
		r.start(otlp.WithRetry(otlp.RetryConfig{Enabled: true, InitialInterval: time.Second, MaxInterval: 3 * time.Second, MaxElapsedTime: 10 * time.Second}), otlp.WithoutGaps())
		r.collector.Always(unavailable)
		r.queue(1, 2)
		r.sleep(time.Minute)
		r.wantRequestsAt(0, 1000, 3000, 6000, 9000)
		r.wantStats(otlp.Stats{Dropped: 2})
	}},
	{"retry disabled is one attempt", func(r *rig) {
		r.start(otlp.WithRetry(otlp.RetryConfig{}))
		r.collector.Always(unavailable)
		check.ErrorIs(r, r.export(2), otlp.ErrDropped, resilience.ErrExhausted)
		r.sleep(time.Minute)
		r.wantRequestsAt(0)
	}},
}
