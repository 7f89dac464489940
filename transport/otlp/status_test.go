package otlp_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var badRequest = otlptest.Fail(http.StatusBadRequest, "no tenant")

func (r *rig) wantState(state telemetry.State, since time.Time) {
	r.Helper()
	status := r.Status()
	check.Equal(r, "state and since", []any{status.State, status.Since}, []any{state, since})
}

func TestABackendThatRejectsEverythingIsFailingSinceItsFirstRefusal(t *testing.T) {
	for name, reply := range map[string]otlptest.Reply{"400": badRequest, "rejected": otlptest.Partial(1, "no tenant")} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				r.start(otlp.WithStrictRetries())
				r.queue(1, 1)
				r.sleep(time.Minute)
				r.collector.Always(reply)
				first := time.Now()
				_ = r.export(1)
				r.wantState(telemetry.StateHealthy, time.Time{}) // it may be one bad batch
				for range 20 {
					r.sleep(7 * time.Second)
					_ = r.export(1)
					r.wantState(telemetry.StateFailing, first)
				}
				status := r.Status()
				check.Equal(r, "the type, and the server's reason", []any{status.LastErrorType, strings.Contains(status.LastError, "no tenant")}, []any{name, true})

				r.sleep(time.Minute)
				r.collector.Always(otlptest.Accept())
				r.queue(1, 1)
				r.sleep(0)
				r.wantState(telemetry.StateHealthy, time.Now())
				check.Equal(r, "the error afterwards", r.Status().LastError, "")
			})
		})
	}
}

func TestABackendThatHasOnlyEverRejectedIsFailingAtOnce(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.start()
		r.collector.Always(badRequest)
		check.ErrorIs(r, r.export(1), otlp.ErrQueued)
		r.sleep(100 * time.Millisecond) // between two canaries
		r.wantState(telemetry.StateFailing, r.began)
	})
}

func TestOneBadBatchIsNoFailureOfTheBackend(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start()
		r.queue(1, 1)
		r.poison(badRequest, 1, 2)
		check.ErrorIs(r, r.export(2), otlp.ErrQueued)
		r.sleep(time.Minute)
		r.wantState(telemetry.StateHealthy, time.Time{})

		r.collector.Always(unavailable)
		began := time.Now()
		r.queue(1, 1)
		r.sleep(5 * time.Second)
		r.wantState(telemetry.StateFailing, began)
	})
}

func TestAnOutageGoesOnWhileEverythingIsRejected(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start()
		r.queue(1, 1)
		r.sleep(time.Minute)
		r.collector.Always(unavailable)
		began := time.Now()
		r.queue(3, 1)
		r.sleep(time.Minute)
		r.collector.Always(otlptest.Partial(3, "no tenant"))
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 1, Rejected: 3})
		r.wantState(telemetry.StateFailing, began)
		r.wantReports("delivery resumed", 0)

		r.collector.Always(otlptest.Accept())
		r.queue(1, 1)
		r.wantReports("delivery resumed after 2m0s", 1)
	})
}

func TestLossesKeepTheirReasonsAndTimes(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithMaxAge(time.Minute), otlp.WithoutGaps())
		check.Equal(r, "losses at first", r.Status().Losses, nil)
		r.collector.Script(otlptest.Partial(2, "too old"), otlptest.Partial(1, "too long"))
		_ = r.export(5)
		r.sleep(time.Second)
		_ = r.export(5)
		r.wantState(telemetry.StateHealthy, time.Time{})
		r.collector.Always(unavailable)
		r.queue(1, 4)
		r.sleep(2 * time.Minute)
		r.collector.Always(otlptest.Accept())
		r.queue(1, 1)
		r.sleep(2 * time.Hour)

		expired := r.began.Add(time.Second + time.Minute)
		check.Equal(r, "losses", r.Status().Losses.ByReason, []telemetry.Loss{
			{Items: 4, Reason: "expired", Message: "the batch grew too old (see WithMaxAge)", First: expired, Last: expired},
			{Items: 1, Rejected: true, Reason: "rejected", Message: "too long", First: r.began.Add(time.Second), Last: r.began.Add(time.Second)},
			{Items: 2, Rejected: true, Reason: "rejected", Message: "too old", First: r.began, Last: r.began},
		})
		for reason, items := range map[string]int64{"expired": 4, "rejected": 3} {
			check.Equal(r, "the metric of "+reason, r.sdkMetric("exported", attribute.String("error.type", reason)), items)
		}
	})
}

func TestReasonsForLossAreBoundedAndStillAddUp(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start(otlp.WithStrictRetries(), otlp.WithoutGaps())
		for status := 450; status < 490; status++ {
			r.collector.Script(otlptest.Fail(status, strconv.Itoa(status)))
			_ = r.export(1)
			r.queue(1, 1)
		}
		status, items := r.Status(), int64(0)
		for _, loss := range status.Losses.ByReason {
			items += loss.Items
		}
		check.Equal(r, "reasons, the latest, items and rejected",
			[]any{len(status.Losses.ByReason), status.Losses.ByReason[0].Reason, items, status.Items.Rejected}, []any{17, "other", int64(40), int64(40)})
	})
}

func TestStatusSaysWhetherARequestIsInFlight(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithEndpoint("collector.test:4318"), otlp.WithConcurrency(3))
		status := r.Status()
		check.Equal(r, "idle", []any{status.Address, status.Pace.InFlight, status.Pace.MaxInFlight}, []any{"collector.test:4318", 0, 3})
		r.collector.Always(otlptest.Hang())
		r.queue(1, 1)
		check.Equal(r, "in flight", r.Status().Pace.InFlight, 1)
		r.collector.Always(otlptest.Throttle(time.Minute))
		r.sleep(30 * time.Second)
		status = r.Status()
		check.Equal(r, "waiting", []any{status.Pace.InFlight, status.Pace.MaxInFlight, status.LastErrorType, status.Queue.Oldest}, []any{0, 1, "429", r.began})
	})
}

func TestHistoryHoldsTheLastHour(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithMaxAge(25*time.Second), otlp.WithoutGaps())
		exporter, ok := r.exporter.(telemetry.HistoryReporter)
		if !ok {
			r.Fatal("the exporter offers no history")
		}
		r.collector.Always(unavailable)
		r.queue(2, 3)
		r.sleep(31 * time.Second)
		r.collector.Always(otlptest.Accept())
		r.queue(1, 4)
		r.sleep(20 * time.Second)
		check.Equal(r, "history", exporter.History(), telemetry.History{Start: r.began, Step: 10 * time.Second, Intervals: []telemetry.Interval{
			{Taken: 6, Queued: 6}, {Queued: 6}, {Lost: 6, Queued: 6}, {Taken: 4, Delivered: 4, Queued: 4}, {}, {},
		}})

		for _, idle := range []time.Duration{time.Hour - 30*time.Second, 100 * time.Hour} {
			r.sleep(idle)
			r.queue(1, 7)
			history := exporter.History()
			check.Equal(r, "steps, their start, and the latest", []any{len(history.Intervals), history.Start, history.Intervals[359]},
				[]any{360, time.Now().Truncate(10 * time.Second).Add(-3590 * time.Second), telemetry.Interval{Taken: 7, Delivered: 7, Queued: 7}})
		}
	})
}

func TestSetAsideCountsWhatIsOnTheDisk(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.start(otlp.WithSpool(dir), otlp.WithStrictRetries())
		r.collector.Script(badRequest)
		_ = r.export(1)
		r.sleep(0)
		expect := func(when string, items int64) {
			r.Helper()
			s := r.Status()
			part := s.SetAside.Contents.ByMark[0]
			check.Equal(r, when, []any{s.SetAside.Dir, s.SetAside.Items, part.Mark, part.Reasons[0].Items}, []any{dir, items, s.Target.Mark, items})
			check.Equal(r, "the reason has the status", strings.Contains(part.Reasons[0].Message, "HTTP 400"), true)
		}
		expect("at once", 1)
		r.sleep(time.Minute)
		r.collector.Script(badRequest)
		_ = r.export(1)
		r.sleep(time.Minute)
		expect("in a file that has grown", 2)

		check.NoError(r, r.Shutdown(r.Context()))
		r.start(otlp.WithSpool(dir))
		r.sleep(0)
		expect("after a restart", 2)

		check.NoError(r, os.RemoveAll(filepath.Join(dir, "traces", "rejected")))
		r.sleep(5 * time.Second)
		check.Equal(r, "once it is deleted", r.Status().SetAside, telemetry.SetAside{Deleted: 2})
		r.wantReports("2 rejected items that were set aside have been deleted", 1)
	})
}

func TestABackendsMessagesAreToldApartUpToABound(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithoutGaps())
		for _, message := range []string{"too old: 12:00:01", "too old: 12:00:02", "a", "b", "c", "d", "e", "a"} {
			r.collector.Script(otlptest.Partial(1, message))
			_ = r.export(2)
		}
		var got []any
		for _, l := range r.Status().Losses.ByReason {
			got = append(got, l.Message, int(l.Items), l.Varied)
		}
		check.Equal(r, "messages", got, []any{"a", 2, false, "e", 2, true, "c", 1, false, "b", 1, false, "too old: 12:00:02", 2, true})
	})
}

func TestTheTargetHoldsNoSecret(t *testing.T) {
	const token = "c2VjcmV0MTIzNDU2Nzg5MGFi"
	exporter, err := otlp.NewTraceExporter(t.Context(), otlp.WithSpool(t.TempDir()),
		otlp.WithEndpointURL("http://127.0.0.1:1/"+token+"/v1/traces"), otlp.WithHeaders(map[string]string{"Api-Key": token}))
	check.NoError(t, err)
	got := exporter.Status().Target
	check.NoError(t, exporter.Shutdown(t.Context()))
	check.Equal(t, "target", got, telemetry.Target{Signal: "traces", Mark: got.Mark, Protocol: "http/protobuf", Needs: "OTEL_EXPORTER_OTLP_HEADERS with api-key"})
}
