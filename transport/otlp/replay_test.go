package otlp_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// mostWithin returns the most items that the collector accepted within any such time.
func (r *rig) mostWithin(d time.Duration) (most int) {
	requests := slices.DeleteFunc(r.collector.Requests(), func(req otlptest.Request) bool { return !req.Accepted })
	held, oldest := 0, 0
	for _, req := range requests {
		for held += req.Items; req.Time.Sub(requests[oldest].Time) >= d; oldest++ {
			held -= requests[oldest].Items
		}
		most = max(most, held)
	}
	return most
}

// Tempo holds 10,000 traces for 5 s each, and discards more while it answers with success.
func TestABacklogOfTracesIsNoFlood(t *testing.T) {
	outage := check.Scale(2*time.Minute, 3*time.Minute, 10*time.Minute)
	for _, restart := range []bool{false, true} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			m := (&model{down: true, latency: 10 * time.Millisecond}).serve(r)
			if restart {
				r.always = append(r.always, otlp.WithSpool(r.TempDir()))
			}
			r.start()
			m.steadily(r, 100, time.Second, outage)
			if restart {
				check.NoError(r, r.Shutdown(expired()))
				r.start()
			}
			m.change(func() { m.down = false })
			m.steadily(r, 100, time.Second, 8*time.Second)
			m.wantGoodData(r, r.nextID-100)
			forecast := r.Status().Forecast
			check.Equal(r, "the forecast knows the replay speed", forecast.ReplayLimited, true)
			for r.Stats().Queued > 0 {
				m.steadily(r, 100, time.Second, time.Second)
			}
			if late := time.Since(forecast.EmptyAt); late.Abs() > max(3*time.Second, outage/100) {
				t.Errorf("the backlog ended %v after the forecast", late)
			}
			if most := r.mostWithin(5 * time.Second); most < 4500 || most > 8000 {
				t.Errorf("%d spans came within 5 s", most)
			}
		})
	}
}

func TestWhatIsNotHeldToTheReplaySpeed(t *testing.T) {
	for name, tc := range map[string]struct {
		signal signal
		speed  float64
		flush  bool
	}{"no limit": {traces, 0, false}, "a flush": {traces, 10, true}, "a high speed": {traces, 1000, false}, "logs": {logs, 10, false}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, tc.signal, protobufWire, func(r *rig) {
				m := (&model{down: true}).serve(r)
				r.start(otlp.WithReplaySpeed(tc.speed))
				m.steadily(r, 100, time.Second, 2*time.Minute)
				if m.change(func() { m.down = false }); tc.flush {
					check.NoError(r, r.ForceFlush(r.deadlineIn(time.Second)))
				}
				r.sleep(6 * time.Second)
				m.wantGoodData(r, 0)
			})
		})
	}
}

func TestOneSlowWorkerIsCaughtUp(t *testing.T) {
	for i, tc := range []struct {
		latency time.Duration
		padding int
	}{{400 * time.Millisecond, 20}, {400 * time.Millisecond, 200}, {2 * time.Second, 20}, {250 * time.Millisecond, 0}, {time.Second, 200}, {300 * time.Millisecond, 20}, {400 * time.Millisecond, 1000}, {350 * time.Millisecond, 60}}[:check.Scale(1, 3, 8)] {
		s := []signal{traces, logs}[i%2]
		inBubble(t, s, protobufWire, func(r *rig) {
			m := (&model{down: true, workers: 1, latency: tc.latency}).serve(r)
			r.padding = noise(tc.padding)
			r.start(otlp.WithAnswerWait(time.Millisecond), otlp.WithoutSuccessSpans())
			m.steadily(r, 512, 640*time.Millisecond, 15*time.Second)
			m.change(func() { m.down = false })
			for recovered := time.Now(); r.Stats().Queued > int64(512+3200*tc.latency.Seconds()); m.steadily(r, 512, 640*time.Millisecond, time.Millisecond) {
				if time.Since(recovered) > max(2*time.Minute, 150*tc.latency) {
					t.Fatalf("%+v: not caught up: %+v, %+v", tc, r.Stats(), r.Status().Pace)
				}
			}
		})
	}
}

// Loki refuses a record that is an hour behind the newest of its stream.
func TestLogsKeepTheOrderOfTheirOwnTimes(t *testing.T) {
	for _, spooled := range []bool{false, true} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			var mu sync.Mutex
			var newest time.Time
			var requests, refused int
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				mu.Lock()
				requests++
				delay := time.Duration(20+requests*7919%300) * time.Millisecond
				mu.Unlock()
				time.Sleep(delay)
				mu.Lock()
				defer mu.Unlock()
				for _, rl := range req.Logs.ResourceLogs().All() {
					at := rl.ScopeLogs().At(0).LogRecords().At(0).Timestamp().AsTime()
					if newest.Sub(at) > time.Hour {
						refused++
					} else if at.After(newest) {
						newest = at
					}
				}
				return otlptest.Accept()
			})
			opts := r.options(otlp.WithAnswerWait(time.Millisecond))
			if spooled {
				opts = append(opts, otlp.WithSpool(r.TempDir()))
				r.collector.Script(otlptest.Throttle(time.Minute))
			}
			forwarder, err := otlp.NewForwarder(r.Context(), opts...)
			check.NoError(r, err)
			for i := range 150 {
				data := plog.NewLogs()
				record := data.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
				record.SetTimestamp(pcommon.NewTimestampFromTime(r.began.Add(time.Duration(i-150) * 2 * time.Minute)))
				record.Body().SetStr(fmt.Sprintf("%20000d", i))
				check.NoError(r, forwarder.ExportLogs(r.Context(), data))
			}
			if spooled {
				check.NoError(r, forwarder.Shutdown(expired()))
				forwarder, err = otlp.NewForwarder(r.Context(), opts...)
				check.NoError(r, err)
			}
			check.NoError(r, forwarder.Shutdown(r.Context()))
			check.Equal(r, "delivered and refused", []int{int(forwarder.Stats().Logs.Delivered), refused}, []int{150, 0})
		})
	}
}
