package otlp_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

// A load is a program that exports a batch at even intervals.
type load struct {
	signal signal
	items  int
	every  time.Duration
	// padding is each item's size, roughly. Within a batch it compresses well.
	padding int
}

func (l load) String() string { return fmt.Sprintf("%d %s every %v", l.items, l.signal.name, l.every) }

// run exports in the background until the test ends or stop is called.
func (l load) run(r *rig) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var calls sync.WaitGroup
	calls.Go(func() {
		random, noise := rand.NewChaCha8([32]byte{}), make([]byte, l.padding/2)
		for id, tick := 0, time.Tick(l.every); ctx.Err() == nil; id += l.items {
			_, _ = random.Read(noise)
			ids, padding := upTo(id, id+l.items), hex.EncodeToString(noise)
			calls.Go(func() { _ = r.send(ctx, ids, padding) }) // the tests read losses from Stats
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	})
	stop = func() {
		cancel()
		calls.Wait()
	}
	r.Cleanup(stop)
	return stop
}

// watchUntil reads the forecast each second until done, and returns what it said by
// the time of the reading.
func (r *rig) watchUntil(done func(otlp.Stats) bool) map[time.Time]telemetry.Forecast {
	r.Helper()
	said := map[time.Time]telemetry.Forecast{}
	for status := r.Status(); !done(status.Items); status = r.Status() {
		if said[time.Now()] = status.Forecast; len(said) > 7200 {
			r.Fatalf("it has not happened in two hours: %+v", status)
		}
		r.sleep(time.Second)
	}
	return said
}

// wantForetold checks the forecasts of something that has just happened, and that
// began to be foretold at from. It leaves out the last third of the time, when one
// batch more or less is a large part of what remains.
func (r *rig) wantForetold(said map[time.Time]telemetry.Forecast, from time.Time, when func(telemetry.Forecast) time.Time) {
	r.Helper()
	var worst float64
	var checked int
	for at, forecast := range said {
		if took := time.Since(at); !at.Before(from) && took > time.Since(from)/3 {
			worst, checked = max(worst, relativeError(when(forecast).Sub(at), took)), checked+1
		}
	}
	r.Logf("the worst of %d forecasts, up to %v ahead, is off by %.1f%%", checked, time.Since(from), 100*worst)
	if checked < 10 || worst > 0.2 {
		r.Error("want at least 10, all within 20%")
	}
}

func relativeError(got, want time.Duration) float64 {
	return math.Abs(got.Seconds()/want.Seconds() - 1)
}

func lossBy(limit telemetry.Limit) func(telemetry.Forecast) time.Time {
	return func(f telemetry.Forecast) time.Time {
		if f.LossBy != limit || f.Trend != telemetry.TrendNotShrinking {
			return time.Time{}
		}
		return f.LossAt
	}
}

func lossBegan(s otlp.Stats) bool { return s.Dropped > 0 }

var announced = regexp.MustCompile(`the (\w+) is \d+% full, and will reach its (\w+) limit and begin to drop .* in about (\w+)$`)

func TestAnOutagesFirstLossIsForetold(t *testing.T) {
	check.SkipIfShort(t)
	const small = 2 << 20
	for _, tc := range []struct {
		load
		options []otlp.Option
		onDisk  bool
		by      telemetry.Limit
	}{
		{load{traces, 50, 100 * time.Millisecond, 200}, []otlp.Option{otlp.WithQueueBytes(small)}, false, telemetry.LimitSize},
		{load{traces, 20, 5 * time.Second, 20e3}, []otlp.Option{otlp.WithQueueBytes(small)}, false, telemetry.LimitSize},
		{load{logs, 1, 50 * time.Millisecond, 100}, []otlp.Option{otlp.WithQueueBytes(small)}, false, telemetry.LimitSize},
		{load{metrics, 4, time.Minute, 40e3}, []otlp.Option{otlp.WithQueueBytes(small)}, false, telemetry.LimitSize},
		{load{traces, 20, 500 * time.Millisecond, 4e3}, []otlp.Option{otlp.WithSpoolBytes(small)}, true, telemetry.LimitSize},
		{load{traces, 20, time.Second, 200}, []otlp.Option{otlp.WithMaxAge(5 * time.Minute)}, false, telemetry.LimitAge},
		{load{logs, 20, time.Second, 200}, []otlp.Option{otlp.WithMaxAge(2 * time.Minute)}, true, telemetry.LimitAge},
	} {
		t.Run(tc.String(), func(t *testing.T) {
			inBubble(t, tc.signal, protobufWire, func(r *rig) {
				backend, options, place := &remote{link: testkit.NewLink(50e6, 5*time.Millisecond)}, tc.options, "queue"
				if tc.onDisk {
					options, place = append(options, otlp.WithSpool(r.TempDir())), "spool"
				}
				r.sender = open(r.T, r.signal, append(options, through(backend.RoundTrip))...)
				tc.run(r)
				r.sleep(10*tc.every - time.Millisecond)
				r.sleep(20 * time.Second.Truncate(tc.every))
				check.Equal(r, "the forecast while all is well", r.Status().Forecast, telemetry.Forecast{})

				backend.down.Store(true)
				began := time.Now()
				r.wantForetold(r.watchUntil(lossBegan), began.Add(time.Second), lossBy(tc.by))

				r.wantReports("failing", 1)
				words := announced.FindStringSubmatch(r.reports.with("delivery is failing")[0])
				if words == nil {
					r.Fatalf("no forecast in %q", r.reports.with("failing"))
				}
				left, err := time.ParseDuration(words[3])
				check.NoError(r, err)
				check.Equal(r, "the place and the limit", words[1:3], []string{place, string(tc.by)})
				if off := relativeError(left, time.Since(began)); off > 0.2 {
					r.Errorf("the report said %v, and it took %v", left, time.Since(began))
				}

				first := time.Now()
				r.sleep(time.Minute)
				status := r.Status()
				check.Equal(r, "the limit, and that loss has begun", []any{status.Forecast.LossBy, status.Forecast.LossAt}, []any{tc.by, status.Losses.ByReason[0].First})
				check.Equal(r, "the first loss is kept", first.Sub(status.Forecast.LossAt) <= time.Second, true)
			})
		})
	}
}

// recovering leaves a backlog of that long an outage, and a link that carries a
// multiple of the load.
func (r *rig) recovering(l load, outage time.Duration, headroom float64, opts ...otlp.Option) {
	bytesPerSecond := float64(l.items*(l.padding+70)) / l.every.Seconds()
	backend := &remote{link: testkit.NewLink(headroom*bytesPerSecond, 20*time.Millisecond)}
	backend.down.Store(true)
	r.sender = open(r.T, r.signal, append(opts, through(backend.RoundTrip))...)
	l.run(r)
	r.sleep(outage)
	backend.down.Store(false)
	for r.Status().State != telemetry.StateHealthy {
		r.sleep(100 * time.Millisecond)
	}
	check.Equal(r, "the trend at first", r.Status().Forecast.Trend, telemetry.TrendUnknown)
}

// paceSettles is how long a recovery's forecast may be rough.
const paceSettles = 20 * time.Second

func TestTheEndOfABacklogIsForetold(t *testing.T) {
	check.SkipIfShort(t)
	for _, tc := range []struct {
		load
		headroom float64
		onDisk   bool
	}{
		{load{traces, 20, 200 * time.Millisecond, 1000}, 1.5, false},
		{load{traces, 20, 200 * time.Millisecond, 1000}, 3, true},
		{load{traces, 100, 5 * time.Second, 1000}, 2, false},
		{load{logs, 5, 100 * time.Millisecond, 1000}, 2, false},
		{load{metrics, 100, 2 * time.Second, 1000}, 2, false},
	} {
		t.Run(fmt.Sprint(tc.load, " at ", tc.headroom), func(t *testing.T) {
			inBubble(t, tc.signal, protobufWire, func(r *rig) {
				var options []otlp.Option
				if tc.onDisk {
					options = append(options, otlp.WithSpool(r.TempDir()))
				}
				r.recovering(tc.load, 4*time.Minute, tc.headroom, options...)
				resumed := time.Now()
				said := r.watchUntil(func(s otlp.Stats) bool { return s.Queued <= int64(tc.items) })
				r.wantForetold(said, resumed.Add(paceSettles), func(f telemetry.Forecast) time.Time {
					if f.Trend != telemetry.TrendShrinking || !f.LossAt.IsZero() {
						return time.Time{}
					}
					return f.EmptyAt
				})
				r.sleep(time.Minute)
				check.Equal(r, "the forecast afterwards", r.Status().Forecast, telemetry.Forecast{})
			})
		})
	}
}

func TestABacklogThatOutgrowsItsBackendIsSaidNotToShrink(t *testing.T) {
	check.SkipIfShort(t)
	for by, limit := range map[telemetry.Limit]otlp.Option{
		telemetry.LimitSize: otlp.WithQueueBytes(2 << 20), telemetry.LimitAge: otlp.WithMaxAge(4 * time.Minute),
	} {
		t.Run(string(by), func(t *testing.T) {
			inBubble(t, logs, protobufWire, func(r *rig) {
				r.recovering(load{logs, 20, 200 * time.Millisecond, 1000}, 30*time.Second, 0.5, limit)
				resumed := time.Now()
				r.wantForetold(r.watchUntil(lossBegan), resumed.Add(paceSettles), lossBy(by))
			})
		})
	}
}

func TestASharedSpoolsForecastAllowsForTheOtherProcesses(t *testing.T) {
	check.SkipIfShort(t)
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir, backend := r.TempDir(), &remote{link: testkit.NewLink(50e6, 5*time.Millisecond)}
		for range 3 {
			process := *r
			process.sender = open(r.T, traces, otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(4<<20), through(backend.RoundTrip))
			load{traces, 4, time.Second, 4e3}.run(&process)
			r.sender = process.sender
		}
		r.sleep(20*time.Second - time.Millisecond)
		backend.down.Store(true)
		began := time.Now()
		r.wantForetold(r.watchUntil(lossBegan), began.Add(time.Second), lossBy(telemetry.LimitSize))
	})
}

func TestABacklogThatDrainsUnderAQuotaIsShrinking(t *testing.T) {
	check.SkipIfShort(t)
	inBubble(t, logs, protobufWire, func(r *rig) {
		const outage, period, quota = 6 * time.Minute, 30 * time.Second, 1 << 20
		var mu sync.Mutex
		used := map[time.Duration]int64{}
		r.sender = open(r.T, logs, through(func(req *http.Request) (*http.Response, error) {
			time.Sleep(20 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			elapsed := time.Since(r.began)
			switch {
			case elapsed < outage:
				return answer(http.StatusServiceUnavailable, nil, nil), nil
			case used[elapsed/period] >= quota:
				wait := (period - elapsed%period) / time.Second
				return answer(http.StatusTooManyRequests, http.Header{"Retry-After": {fmt.Sprint(int(wait) + 1)}}, nil), nil
			}
			used[elapsed/period] += req.ContentLength
			return answer(http.StatusOK, nil, nil), nil
		}))
		load{logs, 10, 200 * time.Millisecond, 280}.run(r)
		r.sleep(outage + paceSettles)
		for range 90 {
			r.sleep(time.Second)
			forecast := r.Status().Forecast
			check.Equal(r, "trend and loss", []any{forecast.Trend, forecast.LossAt}, []any{telemetry.TrendShrinking, time.Time{}})
		}
	})
}

func TestOneLossDoesNotHideTheNext(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(unavailable)
		r.start(otlp.WithQueueBytes(1<<20), otlp.WithMaxAge(10*time.Minute))
		r.queue(1, 1)
		r.sleep(9 * time.Minute)
		load{traces, 2, time.Second, 4e3}.run(r)
		r.sleep(2 * time.Minute)
		status := r.Status()
		check.Equal(r, "dropped, the next limit, and that it is ahead",
			[]any{status.Items.Dropped, status.Forecast.LossBy, status.Forecast.LossAt.After(time.Now())}, []any{int64(1), telemetry.LimitSize, true})
	})
}

func TestAForecastThatWasTooHopefulIsCorrected(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		backend := new(remote)
		backend.down.Store(true)
		r.sender = open(r.T, traces, otlp.WithQueueBytes(1<<20), through(backend.RoundTrip))
		r.queue(1, 1)
		r.sleep(time.Minute)
		r.wantReports("its age limit", 1)
		load{traces, 2, time.Second, 4e3}.run(r)
		r.sleep(time.Minute)
		r.wantReports("delivery is still failing", 1)
		r.wantReports("its size limit", 1)
	})
}

func TestAQueueThatNothingEntersIsLostOnlyToAge(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		backend := new(remote)
		backend.down.Store(true)
		r.sender = open(r.T, traces, otlp.WithQueueBytes(1<<20), through(backend.RoundTrip))
		stop := load{traces, 2, time.Second, 4e3}.run(r)
		r.sleep(30 * time.Second)
		check.Equal(r, "under load", r.Status().Forecast.LossBy, telemetry.LimitSize)
		stop()
		r.sleep(6 * time.Minute)
		check.Equal(r, "idle", r.Status().Forecast, telemetry.Forecast{Trend: telemetry.TrendNotShrinking, LossAt: r.began.Add(time.Hour), LossBy: telemetry.LimitAge})
	})
}

func TestNoLossIsForetoldWhenAttemptsMayRunOutFirst(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		backend := new(remote)
		backend.down.Store(true)
		r.sender = open(r.T, traces, otlp.WithPolicy(resilience.Tries(20)), through(backend.RoundTrip))
		r.queue(1, 1)
		r.sleep(10 * time.Second)
		check.Equal(r, "forecast", r.Status().Forecast, telemetry.Forecast{Trend: telemetry.TrendNotShrinking})
		r.wantReports("the queue is 0% full", 1)
		r.wantReports("will reach", 0)
	})
}
