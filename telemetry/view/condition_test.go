package view_test

import (
	"errors"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

func TestARateLimitIsNoOutageWhileTheBacklogMoves(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		now := time.Now()
		shrinking := telemetry.Forecast{Trend: telemetry.TrendShrinking, OutPerSecond: 9, EmptyAt: now.Add(9 * time.Second)}
		growing := telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: 20, OutPerSecond: 9}
		const queued, gone = " Nothing is lost: 10 items queued.", "backlog will be gone in about 9 s."
		for _, c := range []struct {
			code     string
			source   telemetry.WaitSource
			wait     time.Duration
			forecast telemetry.Forecast
			want     string
		}{
			{"429", telemetry.WaitCurve, time.Second, shrinking, "Catching up: otlp." + queued + " The " + gone},
			{"RESOURCE_EXHAUSTED", telemetry.WaitCurve, time.Second, shrinking, "Catching up: otlp." + queued + " The " + gone},
			{"503", telemetry.WaitServer, time.Second, shrinking, "Catching up: otlp." + queued + " The " + gone},
			{"429", telemetry.WaitServer, time.Second, growing, "Falling behind: otlp." + queued + " The backlog is growing: 20 items a second come in and 9 go out."},
			{"503", telemetry.WaitCurve, time.Second, shrinking, "Failing: otlp for 0 ms." + queued + " If the failures pass as before, the " + gone},
			{"503", telemetry.WaitServer, time.Hour, shrinking, "Failing: otlp for 0 ms." + queued + " If the failures pass as before, the " + gone},
			{"429", telemetry.WaitServer, time.Second, telemetry.Forecast{Trend: telemetry.TrendNotShrinking}, "Failing: otlp for 0 ms." + queued},
		} {
			s := exporter(telemetry.StateFailing, 10)
			s.Since, s.LastErrorType, s.NextTry, s.WaitSource, s.Forecast = now, c.code, now.Add(c.wait), c.source, c.forecast
			d, _ := show(t, s)
			check.Equal(t, "headline", d.Headline, c.want)
		}
	})
}

func TestNoEndIsPromisedWhileAnotherBacklogStands(t *testing.T) {
	r := newFixture(t)
	draining, down := exporter(telemetry.StateHealthy, 1), exporter(telemetry.StateFailing, 1)
	draining.Forecast.EmptyAt, down.Forecast.Trend = time.Now().Add(time.Minute), telemetry.TrendNotShrinking
	r.Watch(fixed(draining), fixed(down))
	check.Equal(t, "headline", r.read().Headline, "Failing: otlp. Nothing is lost: 2 items queued.")
}

func TestRefusalsStayInSight(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, then := newFixture(t), time.Now().Add(-2*time.Minute)
		r.Watch(fixed(exporter(telemetry.StateHealthy, 0)), fixed(telemetry.Status{
			Name: "requests", Component: "receiver", State: telemetry.StateHealthy, Since: then,
			Refusals: &telemetry.Refusals{ByReason: []telemetry.Refusal{{Requests: 7, Items: 3220, Message: "the spool is full", First: then, Last: then}}},
		}))
		check.Equal(t, "headline", r.read().Headline, "Nothing is failing. 7 requests refused, with 3,220 items, the last 2 min ago.")
		contains(t, r.text(), "requests: refused requests earlier", "the spool is full")
	})
}

func TestRareStatesInPlainWords(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		then := time.Now().Add(-time.Minute)
		for want, change := range map[string]func(*telemetry.Status){
			"Nothing is lost: 4 items deferred.": func(s *telemetry.Status) { s.Deferred.Items = 4 },
			"4 items deferred for 60 s: refused by the backend, still queued, and tried now and then. 400 bad": func(s *telemetry.Status) {
				s.Deferred = telemetry.Deferred{Items: 4, Since: then, Message: "bad", Reason: "400"}
			},
			"The backlog, but for what is deferred, will be gone": func(s *telemetry.Status) { s.Deferred.Items, s.Forecast.EmptyAt = 4, time.Now() },
			"the data is not at fault":                            func(s *telemetry.Status) { s.State, s.RefusesAll = telemetry.StateFailing, true },
			"Requests are kept to 200 items, since":               func(s *telemetry.Status) { s.Pace.MaxRequestItems = 200 },
			"Requests are kept to 1.0 MiB, since":                 func(s *telemetry.Status) { s.Pace.MaxRequestBytes = 1 << 20 },
			"at a limited speed":                                  func(s *telemetry.Status) { s.Forecast.ReplayLimited = true },
			"failing. The last run crashed 60 s ago.":             func(s *telemetry.Status) { s.Crash = &telemetry.Crash{Time: then, Message: "panic: boom"} },
			"without Shutdown 60 s ago. Recovered: 2 spans":       func(s *telemetry.Status) { s.Crash = &telemetry.Crash{Time: then, Spans: 2} },
		} {
			s := exporter(telemetry.StateHealthy, 4)
			change(&s)
			_, text := show(t, s)
			contains(t, text, want)
		}
	})
}

func TestNextTryOfWhatIsNotWatched(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		expect := func(name, activity string) {
			t.Helper()
			for _, f := range r.read().Failing {
				if f.Name == name {
					check.Equal(t, "activity, error", []string{f.Activity, f.Error}, []string{activity, "busy"})
					contains(t, r.text(), activity)
					return
				}
			}
			t.Errorf("%s is not failing", name)
		}
		source := r.source(telemetry.ComponentHTTP, "api")
		source.Attributes = append(source.Attributes, semconv.ServerAddress("api.example"), semconv.ServerPort(443))
		late, soon := begin(source, time.Time{}), begin(source, time.Time{})
		try(late, failure(errBusy, time.Minute, telemetry.WaitCurve))
		try(soon, failure(errBusy, 10*time.Second, telemetry.WaitServer))
		r.fail("db", errBusy, resilience.WithBreaker(resilience.NewBreaker(1, 30*time.Second, r.named("guard")...)))
		time.Sleep(2 * time.Second)
		expect("api", "Next try in 8 s, to api.example:443; wait chosen by the server")
		expect("guard", "Next try in 28 s; wait chosen by the breaker")
		expect("db", "Idle, last try failed")

		soon.BeginAttempt(time.Time{})
		time.Sleep(30 * time.Second)
		expect("api", "Trying now, to api.example:443")
		expect("guard", "One call may pass, as a probe")
	})
}

func TestAnUnwatchedExportersMessagesAreCountedApart(t *testing.T) {
	r := newFixture(t)
	for _, message := range []string{"too long", "too old", "too long"} {
		begin(r.source(telemetry.ComponentExporter, "otlp"), time.Time{}).
			End(telemetry.OutcomePermanent, record.Typed("400", errors.New(message)), time.Time{}, telemetry.LostKey.Int(2))
	}
	losses := r.group("otlp").Losses
	check.Equal(t, "items", []int{len(losses), losses[0].Items, losses[1].Items}, []int{2, 4, 2})
}
