package view_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBusy = errors.New("busy")

// fixture is a recorder and a provider that feeds it.
type fixture struct {
	*view.Recorder
	t  testing.TB
	tp *sdktrace.TracerProvider
}

func newFixture(t testing.TB, opts ...view.Option) *fixture {
	rec := view.NewRecorder(opts...)
	return &fixture{rec, t, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(rec))}
}

func (r *fixture) named(name string, more ...resilience.Option) []resilience.Option {
	return append(more, resilience.WithName(name), resilience.WithTracerProvider(r.tp))
}

// call makes a call of up to three attempts, which return results and then nil.
func (r *fixture) call(name string, results ...error) {
	attempt(context.Background(), resilience.Tries(3), r.named(name), results...)
}

func attempt(ctx context.Context, policy resilience.Retry, opts []resilience.Option, results ...error) {
	_, _ = resilience.Attempt(ctx, policy, func(context.Context) (_ struct{}, err error) {
		if len(results) > 0 {
			err, results = results[0], results[1:]
		}
		return
	}, opts...)
}

// fail makes a call whose only attempt fails.
func (r *fixture) fail(name string, err error, more ...resilience.Option) {
	attempt(context.Background(), resilience.Tries(1), r.named(name, more...), err)
}

func (r *fixture) source(component telemetry.Component, name string) *record.Source {
	return &record.Source{Name: name, Component: component, Tracer: record.NewTracer(r.tp)}
}

// begin starts a call as a transport does.
func begin(source *record.Source, at time.Time) *record.Call {
	c := &record.Call{Source: source}
	c.Begin(context.Background(), at)
	return c
}

func try(c *record.Call, result record.Result) {
	c.BeginAttempt(time.Time{})
	c.EndAttempt(&result)
}

func failure(err error, wait time.Duration, source telemetry.WaitSource) record.Result {
	return record.Result{Err: err, Wait: record.Wait{Curve: 100 * time.Millisecond, Chosen: wait, Source: source}}
}

type reporter func() telemetry.Status

func (f reporter) Status() telemetry.Status { return f() }

func fixed(s telemetry.Status) reporter { return func() telemetry.Status { return s } }

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func (r *fixture) text(opts ...view.TimelineOption) string {
	r.t.Helper()
	var text strings.Builder
	check.NoError(r.t, r.WriteTimeline(&text, opts...))
	return text.String()
}

func (r *fixture) read() document { return r.readAfter("") }

func (r *fixture) readAfter(cursor string) (d document) {
	r.t.Helper()
	check.NoError(r.t, json.NewDecoder(get(r.Handler(), "/?format=json&after="+cursor).Body).Decode(&d))
	return d
}

// group returns the only group of that name.
func (r *fixture) group(name string) group {
	r.t.Helper()
	for _, g := range r.read().Groups {
		if g.Name == name {
			return g
		}
	}
	r.t.Fatalf("no group %q in:\n%s", name, r.text())
	return group{}
}

// document is the part of the JSON that tests look into. TestJSON has it all.
type document struct {
	Cursor, Headline string
	Lost             int
	Failing          []struct{ Name, Activity, Error string }
	Forgotten        int `json:"evicted_groups"`
	Statuses         []status
	Groups           []group
}

type status struct {
	Name, State, Streak, Activity, Warning string
	Forecast                               struct{ Summary string }
	Condition, Tone                        string
	Phase                                  struct{ Text string }
	OnDisk                                 []struct{ Kind, Command, Needs string } `json:"on_disk"`
	History                                *struct{ Queued []int }
}

type group struct {
	Name        string
	Totals      map[string]int
	Evicted     int `json:"evicted_calls"`
	Calls       []call
	Transitions []struct{ ID int }
	Periods     []struct{ State string }
	InUse       []struct{ State string } `json:"destination_periods"`
	Switches    []struct{ ID int }
	Losses      []struct {
		Items  int
		Reason string
	}
	Unchanged []int
}

type call struct {
	ID               int
	Outcome, Summary string
	Waits            string `json:"wait_summary"`
	Made             int    `json:"attempts_made"`
	Sampled          bool
	Attempts         []struct {
		Number  int
		End     float64 `json:"end_ms"`
		WaitEnd float64 `json:"wait_end_ms"`
	}
}

func (g group) count(outcome string) (n int) {
	for _, c := range g.Calls {
		if c.Outcome == outcome {
			n++
		}
	}
	return n
}

func (g group) states() (states []string) {
	for _, p := range g.Periods {
		states = append(states, p.State)
	}
	return states
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
