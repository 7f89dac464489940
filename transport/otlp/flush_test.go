package otlp_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// lastTry is how long a flush may wait for its last request, once patience has run out.
const lastTry = time.Second

var flushing = contract{
	{"a flush cuts a backoff and an open breaker short", func(r *rig) {
		r.start(otlp.WithPolicy(resilience.Forever().Base(time.Minute)), otlp.WithBreaker(1, time.Hour))
		r.collector.Script(unavailable)
		r.queue(3, 2)
		check.NoError(r, r.ForceFlush(r.Context()))
		r.wantElapsed(0)
		r.wantAllArrived()
		check.Equal(r, "reasons", r.recording.Transitions().Strings(telemetry.ReasonKey), []string{"failures", "flush", "probe_succeeded"})
	}},
	{"a flush gives up after 10 s without progress, and keeps the rest", func(r *rig) {
		for _, reply := range []otlptest.Reply{unavailable, otlptest.Hang()} {
			r.start()
			r.collector.Always(reply)
			r.queue(3, 2)
			r.began = time.Now()
			err := r.ForceFlush(context.Background())
			check.ErrorIs(r, err, otlp.ErrQueued)
			check.ErrorHas(r, err, ": 6 ")
			r.wantGaveUpAfter(10 * time.Second)
			r.collector.Always(otlptest.Accept())
			r.sleep(time.Minute)
			r.wantAllArrived()
		}
	}},
	{"a flush goes on while it makes progress", func(r *rig) {
		r.start(otlp.WithConcurrency(1), otlp.WithoutSplitting())
		r.collector.Always(otlptest.Accept().After(4 * time.Second))
		r.queue(5, 1)
		check.NoError(r, r.ForceFlush(r.Context()))
		r.wantElapsed(20 * time.Second)
	}},
	{"newer batches are no progress for a flush", func(r *rig) {
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if slices.Contains(idsIn(req), 0) || isCanary(req) {
				return otlptest.Reset()
			}
			return otlptest.Accept()
		})
		r.queue(1, 1)
		var wg sync.WaitGroup
		wg.Go(func() {
			check.ErrorIs(r, r.ForceFlush(r.Context()), otlp.ErrQueued)
			r.wantGaveUpAfter(10 * time.Second)
		})
		for range 20 {
			time.Sleep(time.Second)
			r.queue(1, 1)
		}
		wg.Wait()
	}},
	{"a flush stops at its deadline", func(r *rig) {
		r.start()
		r.collector.Always(unavailable)
		r.queue(1, 1)
		check.ErrorIs(r, r.ForceFlush(r.deadlineIn(2*time.Second)), otlp.ErrQueued, context.DeadlineExceeded)
		if r.signal.name == "logs" { // whose processor in the SDK flushes when it shuts down
			r.wantElapsed(1800 * time.Millisecond)
		} else {
			r.wantElapsed(2 * time.Second)
		}
	}},
	{"a flush tries once in a long outage", func(r *rig) {
		r.start(otlp.WithoutGaps())
		r.collector.Always(unavailable)
		r.queue(1, 1)
		r.sleep(11 * time.Second)
		before := len(r.collector.Requests())
		check.ErrorHas(r, r.ForceFlush(r.Context()), "overloaded")
		r.wantElapsed(11 * time.Second)
		check.Equal(r, "requests of the flush", len(r.collector.Requests())-before, 1)
	}},
	{"a probe that hangs does not keep a flush from a collector that is back", func(r *rig) {
		for _, flush := range []func(exporter, context.Context) error{exporter.ForceFlush, exporter.Shutdown} {
			r.start()
			r.collector.Always(otlptest.Hang())
			r.queue(6, 1)
			r.sleep(12 * time.Second)
			r.collector.Always(otlptest.Accept())
			r.began = time.Now()
			check.NoError(r, flush(r.exporter, r.Context()))
			r.wantElapsed(0)
			r.wantAllArrived()
		}
	}},
	{"frequent flushes let a slow collector answer", func(r *rig) {
		r.start()
		r.collector.Script(unavailable)
		r.collector.Always(otlptest.Accept().After(7 * time.Second))
		r.queue(1, 1)
		for range 10 {
			r.sleep(1500 * time.Millisecond)
			_ = r.ForceFlush(r.deadlineIn(time.Millisecond))
		}
		r.wantAllArrived()
	}},
	{"shutdown lets a slow request have its answer", func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Accept().After(6 * time.Second))
		r.queue(1, 1)
		r.sleep(4500 * time.Millisecond)
		check.NoError(r, r.Shutdown(r.Context()))
		r.wantRequestsAt(0)
	}},
	{"a flush does not wait for a limiter", func(r *rig) {
		for _, flush := range []func(exporter, context.Context) error{exporter.ForceFlush, exporter.Shutdown} {
			for _, opt := range []otlp.Option{otlp.WithName("in memory"), otlp.WithSpool(r.TempDir())} {
				r.start(otlp.WithLimiter(resilience.NewLimiter(0.01, 1)), opt)
				r.collector.Script(unavailable)
				r.queue(10, 1)
				check.NoError(r, flush(r.exporter, r.Context()))
				r.wantAllArrived()
			}
		}
		r.wantElapsed(0)
	}},
	{"a short job with a spool and a slow collector delivers its data once", func(r *rig) {
		dir, arrivals := r.TempDir(), newTally()
		for _, latency := range []time.Duration{1500 * time.Millisecond, 1500 * time.Millisecond, 5900 * time.Millisecond} {
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				arrivals.add(idsIn(req))
				return otlptest.Accept().After(latency)
			})
			r.start(otlp.WithSpool(dir))
			r.queue(1, 3)
			check.NoError(r, r.Shutdown(context.Background()))
			r.wantStats(otlp.Stats{Delivered: 3})
		}
		for id := range r.nextID {
			check.Equal(r, "arrivals", arrivals.of(id), 1)
		}
	}},
	{"shutdown outlasts a short fault, with or without a spool", func(r *rig) {
		for _, spool := range []otlp.Option{otlp.WithName("in memory"), otlp.WithSpool(r.TempDir())} {
			for _, fault := range []struct {
				reply          otlptest.Reply
				lasts, timeout time.Duration
			}{
				{otlptest.Throttle(2 * time.Second), time.Second, 9 * time.Second},
				{unavailable, 200 * time.Millisecond, 9 * time.Second},
				{otlptest.Throttle(6 * time.Second), time.Second, 0},
				{unavailable, 7 * time.Second, 25 * time.Second},
			} {
				r.start(spool)
				r.collector.Always(fault.reply)
				time.AfterFunc(fault.lasts, func() { r.collector.Always(otlptest.Accept()) })
				r.queue(3, 33)
				ctx := context.Background()
				if fault.timeout > 0 {
					ctx = r.deadlineIn(fault.timeout)
				}
				check.NoError(r, r.Shutdown(ctx))
				r.wantAllArrived()
			}
		}
	}},
	{"shutdown sends again a request that hangs while others succeed", func(r *rig) {
		r.start(otlp.WithTimeout(time.Minute))
		r.queue(8, 1)
		r.collector.Script(otlptest.Hang())
		r.queue(3, 1)
		check.NoError(r, r.Shutdown(r.deadlineIn(15*time.Second)))
		r.wantAllArrived()
		if r.signal.name != "metrics" { // which go one request at a time, and wait for the last try
			r.wantElapsed(2 * time.Second)
		}
	}},
	{"shutdown leaves a tenth of its time, and says what stays in the spool", func(r *rig) {
		dir := r.TempDir()
		r.start(otlp.WithSpool(dir))
		r.collector.Always(unavailable)
		r.queue(3, 7)
		check.NoError(r, r.Shutdown(r.deadlineIn(5*time.Second)))
		r.wantElapsed(4500 * time.Millisecond)
		r.wantReports("stay in the spool at "+dir, 1)
		check.Equal(r, "reports with the count", len(r.reports.with(": 21 ")), 1)
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 21)
	}},
	{"shutdown waits half as long for a backend that it has never reached", func(r *rig) {
		for option, want := range map[time.Duration]time.Duration{0: 5 * time.Second, time.Second: time.Second, time.Minute: time.Minute} {
			r.collector.Stop()
			if r.start(); option > 0 {
				r.start(otlp.WithFlushPatience(option))
			}
			r.queue(1, 1)
			r.began = time.Now()
			check.ErrorIs(r, r.Shutdown(context.Background()), otlp.ErrDropped)
			r.wantElapsed(want)
		}
	}},
	{"shutdown tries a new connection if the idle one is dead", func(r *rig) {
		for _, dead := range []otlptest.Reply{otlptest.Hang(), otlptest.Reset()} {
			for _, opt := range []otlp.Option{otlp.WithName("in memory"), otlp.WithSpool(r.TempDir())} {
				for _, timeout := range []time.Duration{time.Hour, 2 * time.Second} {
					r.start(opt)
					r.queue(1, 1)
					r.sleep(time.Minute)
					r.collector.Script(dead.After(time.Millisecond))
					r.nextID++
					check.NoError(r, r.send(expired(), []int{r.nextID - 1}, ""))
					check.NoError(r, r.Shutdown(r.deadlineIn(timeout)))
					r.wantStats(otlp.Stats{Delivered: 2, Resent: 1})
				}
			}
		}
	}},
	{"a new connection is not tried at the cost of an answer within patience", func(r *rig) {
		r.start()
		r.queue(1, 1)
		r.collector.Always(otlptest.Accept().After(5900 * time.Millisecond))
		r.queue(1, 1)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantRequestsAt(0, 0)
	}},
	{"shutdown does not wait again for what a flush has waited for", func(r *rig) {
		for reply, want := range map[otlptest.Reply]time.Duration{unavailable: 0, otlptest.Hang(): time.Second} {
			r.start()
			r.collector.Always(reply)
			r.queue(3, 2)
			check.ErrorIs(r, r.ForceFlush(context.Background()), otlp.ErrQueued)
			r.began = time.Now()
			check.ErrorIs(r, r.Shutdown(context.Background()), otlp.ErrDropped)
			r.wantElapsed(want)
		}
	}},
	{"nor for the hints that a flush has waited out", func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Throttle(3 * time.Second))
		r.queue(1, 1)
		check.ErrorIs(r, r.ForceFlush(context.Background()), otlp.ErrQueued)
		check.ErrorIs(r, r.Shutdown(context.Background()), otlp.ErrDropped)
		r.wantElapsed(9 * time.Second)
	}},
	{"shutdown outlasts a limit on the rate that lets a canary pass", func(r *rig) {
		for _, lasts := range []time.Duration{8 * time.Second, time.Hour} {
			ends := time.Now().Add(lasts)
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				if isCanary(req) || !time.Now().Before(ends) {
					return otlptest.Accept()
				}
				return otlptest.Fail(http.StatusTooManyRequests, "this stream is too fast")
			})
			r.start()
			r.began = time.Now()
			r.queue(1, 1)
			if err := r.Shutdown(context.Background()); lasts < time.Hour {
				check.NoError(r, err)
				r.wantAllArrived()
			} else {
				check.ErrorHas(r, err, "this stream is too fast")
				check.Equal(r, "it gave up within 13 s", time.Since(r.began) < 13*time.Second, true)
			}
		}
	}},
	{"shutdown finds a limit on size and a bad item", func(r *rig) {
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if len(idsIn(req)) > 20 || holdsBelow(req, 1) {
				return otlptest.Fail(http.StatusBadRequest, "no").After(1500 * time.Millisecond)
			}
			return otlptest.Accept().After(1500 * time.Millisecond)
		})
		r.queue(2, 50)
		check.ErrorHas(r, r.Shutdown(context.Background()), ": 1 ")
		check.Equal(r, "items accepted", sorted(accepted(r.collector)), upTo(1, 100))
	}},
	{"a flush during shutdown does not claim success", func(r *rig) {
		r.start(otlp.WithSpool(r.TempDir()))
		r.collector.Always(unavailable)
		r.queue(1, 1)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				time.Sleep(time.Duration(i) * time.Second)
				check.ErrorIs(r, r.ForceFlush(context.Background()), otlp.ErrQueued, otlp.ErrShutdown)
			})
		}
		check.NoError(r, r.Shutdown(r.deadlineIn(5*time.Second)))
		wg.Wait()
	}},
	{"a flush obeys a hint", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Throttle(30 * time.Second))
		r.queue(1, 1)
		check.ErrorIs(r, r.ForceFlush(r.deadlineIn(29*time.Second)), otlp.ErrQueued)
		check.ErrorIs(r, r.ForceFlush(r.Context()), otlp.ErrQueued)
		r.wantElapsed(0)
		r.sleep(27 * time.Second)
		check.NoError(r, r.ForceFlush(r.Context()))
		r.wantRequestsAt(0, 30_000)
	}},
	{"a flush tells of what was refused meanwhile", func(r *rig) {
		r.start()
		r.collector.Script(unavailable, otlptest.Partial(1, "no"))
		r.queue(1, 1)
		check.ErrorIs(r, r.ForceFlush(r.Context()), otlp.ErrRejected)
	}},
	{"shutdown waits out hints that end before its deadline", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Throttle(20*time.Second), otlptest.Throttle(20*time.Second))
		r.queue(2, 1)
		r.sleep(10 * time.Second)
		check.NoError(r, r.Shutdown(r.deadlineIn(time.Minute)))
		r.wantElapsed(40 * time.Second)
		r.wantAllArrived()
	}},
	{"shutdown neither waits for nor defies a longer hint", func(r *rig) {
		for _, ctx := range []context.Context{context.Background(), r.deadlineIn(10 * time.Second)} {
			r.start()
			r.collector.Script(otlptest.Throttle(20 * time.Second))
			r.queue(1, 1)
			check.ErrorIs(r, r.Shutdown(ctx), otlp.ErrDropped)
		}
		r.wantRequestsAt(0, 0)
		r.wantElapsed(0)
	}},
	{"shutdown catches a collector that is restarting", func(r *rig) {
		r.start()
		r.collector.Stop()
		r.queue(2, 1)
		time.AfterFunc(3500*time.Millisecond, func() { _ = r.collector.Restart() })
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantAllArrived()
	}},
	{"shutdown counts its loss twice over, whatever the context", func(r *rig) {
		for i, ctx := range []context.Context{context.Background(), r.deadlineIn(0)} {
			r.start()
			r.collector.Always(otlptest.Hang())
			r.queue(3, 7)
			err := r.Shutdown(ctx)
			check.ErrorIs(r, err, otlp.ErrDropped)
			check.ErrorHas(r, err, ": 21 ")
			check.Equal(r, "reports", len(r.reports.with(": 21 ")), i+1)
			check.Equal(r, "dropped and queued", []int64{r.Stats().Dropped, r.Stats().Queued}, []int64{21, 0})
			check.Equal(r, "spans left open", len(r.recording.Started()), len(r.recording.Ended()))
		}
		r.wantGaveUpAfter(12 * time.Second) // 1 s in each first call, and the patience
	}},
	{"shutdown releases a call that waits", func(r *rig) {
		r.start(otlp.WithAnswerWait(time.Hour))
		r.collector.Always(otlptest.Hang())
		var wg sync.WaitGroup
		wg.Go(func() { _ = r.export(3) })
		r.sleep(time.Second)
		check.ErrorIs(r, r.Shutdown(r.deadlineIn(time.Second)), otlp.ErrDropped)
		wg.Wait()
		r.wantElapsed(1900 * time.Millisecond)
		r.wantStats(otlp.Stats{Dropped: 3})
	}},
	{"after shutdown", func(r *rig) {
		r.start()
		check.NoError(r, r.Shutdown(r.Context()))
		check.NoError(r, r.Shutdown(r.Context()))
		check.NoError(r, r.ForceFlush(r.Context()))
		err := r.export(1)
		check.ErrorIs(r, err, otlp.ErrShutdown)
		if sdkErr, ok := map[string]error{"metrics": sdkmetric.ErrExporterShutdown, "logs": sdklog.ErrExporterShutdown}[r.signal.name]; ok {
			check.ErrorIs(r, err, sdkErr)
		}
		check.Equal(r, "state", r.Status().State, telemetry.StateStopped)
		r.wantRequestsAt()
	}},
}
