package view_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

type withHistory struct {
	reporter
	history telemetry.History
}

func (r withHistory) History() telemetry.History { return r.history }

func lastMinute() telemetry.History {
	return telemetry.History{Start: time.Now().Add(-time.Minute), Step: 30 * time.Second, Intervals: []telemetry.Interval{
		{Taken: 3000, Delivered: 900, Lost: 100, Queued: 2000}, {Taken: 3000, Queued: 5000},
	}}
}

func exporter(state telemetry.State, queued int64) telemetry.Status {
	return telemetry.Status{Name: "otlp", Component: telemetry.ComponentExporter, State: state, Items: telemetry.Items{Queued: queued}}
}

// troubledExporter has every field of a status.
func troubledExporter() telemetry.Status {
	now := time.Now()
	primary := telemetry.Status{
		Name: "primary", State: telemetry.StateFailing, Address: "a.example:4318", Since: now.Add(-50 * time.Second),
		Failures: 7, LastError: "no healthy upstream", LastErrorType: "503", LastTry: now.Add(-2 * time.Second),
	}
	fallback := telemetry.Status{
		Name: "fallback", State: telemetry.StateFailing, Address: "b.example:4318", Since: now.Add(-30 * time.Second),
		Failures: 2, LastError: "HTTP 429: slow down", LastErrorType: "429", NextTry: now.Add(4 * time.Second), WaitSource: telemetry.WaitServer,
		Pace: telemetry.Pace{MaxInFlight: 1, WindowBytes: 1 << 20, Latency: 80 * time.Millisecond},
	}
	s := fallback
	s.Name, s.Component = "logs", telemetry.ComponentExporter
	s.Failover = &telemetry.Failover{Destinations: []telemetry.Status{primary, fallback}, Active: 1, Next: 1, AllDown: true, Since: now.Add(-45 * time.Second), LeftPrimary: now.Add(-45 * time.Second)}
	s.Items = telemetry.Items{Delivered: 900, Rejected: 60, Dropped: 40, Queued: 5000}
	s.Queue = telemetry.Queue{Bytes: 16 << 20, Capacity: 64 << 20, OnDisk: true, Oldest: now.Add(-50 * time.Second)}
	s.Forecast = telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: 100, LossAt: now.Add(150 * time.Second), LossBy: telemetry.LimitSize}
	s.Losses = &telemetry.Losses{ByReason: []telemetry.Loss{
		{Items: 60, Rejected: true, Reason: "400", Message: "line too long", First: now.Add(-time.Minute), Last: now.Add(-55 * time.Second)},
		{Items: 40, Reason: "too_old", Message: "older than the age limit", First: now.Add(-time.Minute), Last: now.Add(-time.Minute)},
	}}
	s.SetAside, s.Target = setAside("/var/spool/holdfast", 60), target()
	s.Deferred = telemetry.Deferred{Items: 12, Since: now.Add(-40 * time.Second), Message: "bad label", Reason: "400"}
	return s
}

// show returns the JSON of a recorder that watches only s, and its timeline on one line.
func show(t *testing.T, s telemetry.Status) (d document, text string) {
	r := newFixture(t)
	r.Watch(fixed(s))
	return r.read(), strings.Join(strings.Fields(r.text()), " ")
}

func TestTimelineOfAnExporter(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		time.Sleep(time.Minute)
		r.Watch(withHistory{fixed(troubledExporter()), lastMinute()})
		checkGolden(t, "exporter.txt", r.text())
	})
}

func TestActivity(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for _, c := range []struct {
			queued   int64
			inFlight int
			wait     time.Duration
			want     string
		}{
			{0, 0, 0, "Idle, last try failed"},
			{0, 0, time.Second, "Idle, last try failed"},
			{5, 1, 0, "Trying now"},
			{5, 0, 0, "The next try is due"},
			{5, 0, time.Second, "Next try in 1 s; wait chosen by the server"},
		} {
			s := exporter(telemetry.StateFailing, c.queued)
			s.Pace.InFlight = c.inFlight
			if c.wait > 0 {
				s.NextTry, s.WaitSource = time.Now().Add(c.wait), telemetry.WaitServer
			}
			d, text := show(t, s)
			check.Equal(t, "activity", d.Statuses[0].Activity, c.want)
			contains(t, text, c.want)
		}
	})
}

func TestForecast(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		in := time.Now().Add
		loss := func(d time.Duration, by telemetry.Limit) telemetry.Forecast {
			return telemetry.Forecast{Trend: telemetry.TrendNotShrinking, LossAt: in(d), LossBy: by}
		}
		const failing, healthy = telemetry.StateFailing, telemetry.StateHealthy
		for want, c := range map[string]struct {
			state    telemetry.State
			refuses  bool
			forecast telemetry.Forecast
		}{
			"Loss begins in about 40 s, when the queue is full.":               {failing, false, loss(41*time.Second, telemetry.LimitSize)},
			"Loss begins in about 5 h, at the age limit.":                      {failing, true, loss(290*time.Minute, telemetry.LimitAge)},
			"New data will be refused in about 3 min, when the queue is full.": {failing, true, loss(190*time.Second, telemetry.LimitSize)},
			"The queue is full and its oldest data is being dropped.":          {failing, false, loss(-time.Second, telemetry.LimitSize)},
			"The queue is full and new data is being refused.":                 {failing, true, loss(-time.Second, telemetry.LimitSize)},
			"The oldest data has reached the age limit and is being dropped.":  {failing, false, loss(-time.Second, telemetry.LimitAge)},

			"The backlog will be gone in about 7 s.":                       {healthy, false, telemetry.Forecast{Trend: telemetry.TrendShrinking, EmptyAt: in(7 * time.Second)}},
			"There is a backlog, and it is too early to say for how long.": {healthy, false, telemetry.Forecast{Trend: telemetry.TrendUnknown, InPerSecond: math.NaN()}},
			"The backlog is not shrinking: 20 items a second come in and 20 go out.": {
				healthy, false, telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: 20, OutPerSecond: 20},
			},
			"If the failures pass as before, the backlog will be gone in about 7 s.": {
				failing, false, telemetry.Forecast{Trend: telemetry.TrendShrinking, OutPerSecond: 5, EmptyAt: in(7 * time.Second)},
			},
			"The backlog is growing: 2,000 items a second come in and 0.5 go out.": {
				healthy, false, telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: 2000, OutPerSecond: 0.5},
			},
		} {
			s := exporter(c.state, 10)
			s.Forecast, s.Queue = c.forecast, telemetry.Queue{Capacity: 1 << 20, RefusesWhenFull: c.refuses}
			d, text := show(t, s)
			check.Equal(t, "forecast", d.Statuses[0].Forecast.Summary, want)
			contains(t, d.Headline, "Nothing is lost: 10 items queued. "+want)
			check.Equal(t, "times in the text", strings.Count(text, want), 2)
		}
	})
}

func TestHeadlineHasTheWorstForecast(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, in := newFixture(t), time.Now().Add
		for _, c := range []struct {
			telemetry.Forecast
			want string
		}{
			{telemetry.Forecast{EmptyAt: in(9 * time.Second)}, "gone in about 9 s"},
			{telemetry.Forecast{EmptyAt: in(time.Second)}, "gone in about 9 s"},
			{telemetry.Forecast{Trend: telemetry.TrendUnknown}, "too early to say"},
			{telemetry.Forecast{Trend: telemetry.TrendNotShrinking}, "not shrinking"},
			{telemetry.Forecast{LossAt: in(time.Hour)}, "Loss begins in about 1 h"},
			{telemetry.Forecast{LossAt: in(time.Minute)}, "Loss begins in about 60 s"},
		} {
			s := exporter(telemetry.StateHealthy, 1)
			s.Forecast = c.Forecast
			r.Watch(fixed(s))
			contains(t, r.read().Headline, c.want)
		}
	})
}

func TestHeadlineOpensWithTheWorstCondition(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		expect := func(s telemetry.Status, name, want string) {
			t.Helper()
			s.Name = name
			r.Watch(fixed(s))
			first, _, _ := strings.Cut(r.read().Headline, ". ")
			check.Equal(t, "first sentence", first, want)
		}
		s := exporter(telemetry.StateHealthy, 1)
		s.Forecast.Trend = telemetry.TrendNotShrinking
		expect(s, "slow", "Falling behind: slow")
		s.Items.Rejected, s.Losses = 3, rejected("rejected", time.Now())
		expect(s, "partial", "Losing data: partial")

		s = exporter(telemetry.StateFailing, 1)
		s.Since = time.Now().Add(-time.Minute)
		expect(s, "traces", "Failing: traces for 60 s")
		expect(s, "logs", "Failing: traces for 60 s, also logs")
		expect(s, strings.Repeat("long", 10), "Failing: traces for 60 s, also logs, and 1 more")
	})
}

func rejected(reason string, at time.Time) *telemetry.Losses {
	return &telemetry.Losses{ByReason: []telemetry.Loss{{Items: 3, Rejected: true, Reason: reason, First: at, Last: at}}}
}

func TestLossIsNotPutOffWhileTheBackendRejects(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const rejecting, later = "Each try loses more data.", "Loss begins in about 24 h, at the age limit."
		now := time.Now()
		for _, c := range []struct {
			losses *telemetry.Losses
			want   string
		}{
			{rejected("400", now), rejecting},
			{rejected("422", now), later},
			{rejected("400", now.Add(-time.Minute)), later},
		} {
			s := exporter(telemetry.StateFailing, 10)
			s.Since, s.LastErrorType, s.Losses = now, "400", c.losses
			s.Forecast = telemetry.Forecast{LossAt: now.Add(24 * time.Hour), LossBy: telemetry.LimitAge}
			d, _ := show(t, s)
			check.Equal(t, "forecast", d.Statuses[0].Forecast.Summary, c.want)
			contains(t, d.Headline, c.want)
		}
	})
}

func TestRecoveryEndsLosingData(t *testing.T) {
	s := exporter(telemetry.StateHealthy, 0)
	s.Since, s.Items.Rejected, s.Losses = time.Now(), 3, rejected("400", time.Now().Add(-time.Second))
	_, text := show(t, s)
	contains(t, text, "Nothing is failing.", "exporter otlp: lost data earlier")

	s.Since, s.Failover = time.Time{}, &telemetry.Failover{Destinations: make([]telemetry.Status, 2), Active: 1, Since: time.Now()}
	_, text = show(t, s)
	contains(t, text, "On a fallback: otlp", "exporter otlp: on a fallback")
}

func TestLossOutlastsHealthyMinutes(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		s := exporter(telemetry.StateHealthy, 0)
		s.Items.Rejected = 3
		s.Losses = &telemetry.Losses{ByReason: []telemetry.Loss{{
			Items: 3, Rejected: true, Reason: "INVALID_ARGUMENT", Message: strings.Repeat("long ", 200) + "cause", First: time.Now(), Last: time.Now(),
		}}}
		_, text := show(t, s)
		contains(t, text, "exporter otlp: losing data")
		time.Sleep(10 * time.Minute)
		d, text := show(t, s)
		check.Equal(t, "headline", d.Headline, "Nothing is failing. 3 items lost, the last 10 min ago.")
		contains(t, text, "exporter otlp: lost data earlier", "3 items rejected, 10 min ago: INVALID_ARGUMENT long", "long cause")
	})
}

func TestLossesOfAnUnwatchedExporterAreBounded(t *testing.T) {
	r := newFixture(t)
	for i := range 50 {
		begin(r.source(telemetry.ComponentExporter, "otlp"), time.Time{}).
			End(telemetry.OutcomePermanent, record.Typed(fmt.Sprint(400+i), errBusy), time.Time{}, telemetry.LostKey.Int(2))
	}
	losses, total := r.group("otlp").Losses, 0
	for _, l := range losses {
		total += l.Items
	}
	check.Equal(t, "reasons, items", []int{len(losses), total}, []int{9, 100})
	check.Equal(t, "the latest reason", losses[0].Reason, "other")
	contains(t, r.text(), "2 items rejected", "400 busy")
}

func TestStatusCodeIsSaidOnceAndFirst(t *testing.T) {
	s := exporter(telemetry.StateFailing, 0)
	s.LastErrorType, s.LastError = "400", "rejected: HTTP 400 Bad Request"
	_, text := show(t, s)
	contains(t, text, "last error: HTTP 400 rejected: Bad Request")
}

func TestAPartialSuccessOfAnUnwatchedExporterKeepsItsReason(t *testing.T) {
	r := newFixture(t)
	batch := begin(r.source(telemetry.ComponentExporter, "otlp"), time.Time{})
	try(batch, record.Result{})
	batch.End(telemetry.OutcomeOK, nil, time.Time{}, telemetry.LostKey.Int(3), telemetry.LossMessageKey.String("too old"))
	contains(t, strings.Join(strings.Fields(r.text()), " "), "3 items rejected, just now: too old", "3 items rejected; too old")
}

func TestSwitchesOfDestination(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		source := r.source(telemetry.ComponentExporter, "otlp")
		time.Sleep(time.Second)
		source.Switch(record.Switch{At: time.Now(), From: "primary", To: "fallback", Reason: "failing", Cause: record.Typed("503", errBusy)}, trace.SpanContext{})
		s := exporter(telemetry.StateHealthy, 0)
		s.Failover = &telemetry.Failover{Destinations: []telemetry.Status{{Name: "primary"}, {Name: "fallback"}}, Active: 1, Since: time.Now(), LeftPrimary: time.Now()}
		r.Watch(fixed(s))
		time.Sleep(time.Second)

		first := r.read()
		check.Equal(t, "headline", first.Headline, "On a fallback: otlp for 1 s. Nothing is lost.")
		contains(t, r.text(), "in use for 1 s", "destination primary -> fallback (failing): 503 busy")
		again := r.readAfter(first.Cursor).Groups[0]
		check.Equal(t, "band", again.InUse, []struct{ State string }{{"primary"}, {"fallback"}})
		check.Equal(t, "unchanged", again.Unchanged, []int{first.Groups[0].Switches[0].ID})
	})
}

func TestFallbacksBreakerIsNoFaultOfItsOwn(t *testing.T) {
	r := newFixture(t)
	opened := circuit.Transition{From: circuit.Closed, To: circuit.Open, At: time.Now()}
	r.source(telemetry.ComponentExporter, "otlp.fallback").Transition(opened, trace.SpanContext{})
	contains(t, r.read().Headline, "Failing: otlp.fallback")

	s := exporter(telemetry.StateHealthy, 0)
	s.Failover = &telemetry.Failover{Destinations: []telemetry.Status{{Name: "primary"}, {Name: "fallback"}}}
	r.Watch(fixed(s))
	check.Equal(t, "headline", r.read().Headline, "Nothing is failing. Nothing is lost.")
}

func TestTransitionHasItsCause(t *testing.T) {
	r := newFixture(t)
	_, span := record.NewTracer(r.tp).Start(t.Context(), telemetry.TransitionSpan, trace.WithAttributes(
		telemetry.NameKey.String("db"), telemetry.FromKey.String("closed"), telemetry.ToKey.String("open"),
		telemetry.ReasonKey.String("failures"), telemetry.CauseKey.String("overloaded"), attribute.String("error.type", "503")))
	span.End()
	contains(t, r.text(), "breaker closed -> open (failures): 503 overloaded")
	contains(t, get(r.Handler(), "/?format=json").Body.String(), `"cause":"overloaded"`, `"status_code":"503"`)
}

func TestBudgetThatRanOut(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		opts := r.named("db", resilience.WithBudget(resilience.NewBudget(0.01, 1)))
		for range 3 {
			attempt(t.Context(), resilience.Tries(2), opts, errors.New("busy"))
		}
		time.Sleep(time.Hour)
		contains(t, r.text(), "retry budget of db ran out: 2 calls not retried, the last 1 h ago")
	})
}

func TestHistoryIsBoundedAndOptional(t *testing.T) {
	r := newFixture(t)
	long := telemetry.History{Start: time.Now().Add(-time.Hour), Step: time.Second, Intervals: make([]telemetry.Interval, 3600)}
	long.Intervals[3599].Queued = 7
	r.Watch(withHistory{fixed(exporter(telemetry.StateHealthy, 0)), long})
	queued := r.read().Statuses[0].History.Queued
	check.Equal(t, "length, latest", []int{len(queued), queued[len(queued)-1]}, []int{720, 7})
	check.Equal(t, "left out", r.readAfter("&history=no").Statuses[0].History == nil, true)
}

func TestAWatchedBulkhead(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, bulkhead := newFixture(t), resilience.NewBulkhead(1, resilience.WithName("api"))
		r.Watch(bulkhead)
		check.NoError(t, bulkhead.Acquire(t.Context()))
		check.Equal(t, "headline while it is only full", r.read().Headline, "Nothing is failing.")

		for range 3 {
			check.ErrorIs(t, bulkhead.Acquire(t.Context()), resilience.ErrFull)
		}
		check.Equal(t, "headline", r.read().Headline, "Shedding load: api for 2 s.")
		contains(t, r.text(), "bulkhead api: shedding load for 2 s", "1 of 1 call running, 0 waiting", "3 calls refused, the last just now")

		bulkhead.Release()
		time.Sleep(10 * time.Second)
		check.Equal(t, "headline afterwards", r.read().Headline, "Nothing is failing.")
		contains(t, r.text(), "bulkhead api: healthy", "0 of 1 call running", "3 calls refused, the last 10 s ago")
	})
}
