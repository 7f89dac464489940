package view_test

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		check.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	check.NoError(t, err)
	check.Equal(t, name, got, strings.ReplaceAll(string(want), "\r\n", "\n"))
}

// timeless replaces the axis's time of day, which depends on the time zone.
func timeless(timeline string, start time.Time) string {
	return strings.Replace(timeline, start.Format("15:04:05.000"), "hh:mm:ss.000", 1)
}

func TestTimelineOfRetries(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, start := newFixture(t), time.Now()
		breaker := resilience.NewBreaker(3, 2*time.Second, r.named("guard")...)
		r.Watch(breaker)
		guarded := r.named("db", resilience.WithBreaker(breaker))
		policy := resilience.Tries(3).Base(400 * time.Millisecond)
		attempt(t.Context(), policy, guarded, errBusy, resilience.RetryAfter(errors.New("slow down"), 2*time.Second))
		attempt(t.Context(), policy, guarded, errBusy, errBusy, errBusy)
		attempt(t.Context(), policy, guarded)
		time.Sleep(2 * time.Second)
		attempt(t.Context(), policy, guarded)
		try(begin(r.source(telemetry.ComponentHTTP, "api"), time.Time{}), failure(errBusy, time.Minute, telemetry.WaitServer))
		time.Sleep(time.Second)
		checkGolden(t, "retries.txt", timeless(r.text(), start))
	})
}

// outage records what an exporter does when its collector is gone for a while:
// probes rotate among the batches, which then all leave.
func (r *fixture) outage(batches, probes int) {
	source := r.source(telemetry.ComponentExporter, "otlp")
	move := func(from, to circuit.State, reason string) {
		source.Transition(circuit.Transition{From: from, To: to, Reason: reason}, trace.SpanContext{})
	}
	start := time.Now()
	var calls []*record.Call
	for i := range probes {
		calls = append(calls, begin(source, start.Add(time.Duration(i)*time.Second)))
		try(calls[i], failure(errors.New("connection refused"), 5*time.Second, telemetry.WaitBreaker))
		if i == 0 {
			move(circuit.Closed, circuit.Open, "failures")
		} else {
			move(circuit.HalfOpen, circuit.Open, "probe_failed")
		}
		time.Sleep(5 * time.Second)
		move(circuit.Open, circuit.HalfOpen, "cooled_down")
	}
	move(circuit.HalfOpen, circuit.Closed, "probe_succeeded")
	for len(calls) < batches {
		calls = append(calls, begin(source, start.Add(time.Duration(len(calls))*50*time.Millisecond)))
	}
	for _, c := range calls {
		time.Sleep(10 * time.Millisecond)
		try(c, record.Result{})
		c.End(telemetry.OutcomeOK, nil, time.Time{})
	}
}

func TestTimelineOfAnOutageFitsAScreen(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, start := newFixture(t), time.Now()
		r.outage(400, 12)
		checkGolden(t, "outage.txt", timeless(r.text(view.WithRows(0)), start))

		all := r.text(view.WithRows(12))
		check.Equal(t, "rows", strings.Count(all, "\n  recovered "), 12)
		check.Equal(t, "failures in the log", strings.Count(all, "connection refused"), 12)
	})
}

func TestLongOutageReadsAsOpen(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		r.outage(200, 200)
		contains(t, r.text(), "  breaker     /###/###/###/")
	})
}

func TestUntrustedTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\x1b]0;title\a\r\nb\u009b31m\u202e\xff<script>"
	r := newFixture(t)
	// Straight to the tracer, as if the recording side had cleaned nothing.
	_, span := record.NewTracer(r.tp).Start(t.Context(), "call", trace.WithAttributes(
		telemetry.NameKey.String(hostile), telemetry.ComponentKey.String(hostile), attribute.String(hostile, hostile)))
	span.SetStatus(codes.Error, hostile)
	span.End()
	r.fail(strings.Repeat("é", 500), errors.New(hostile+strings.Repeat(" long", 500)+" cause"))
	r.Watch(fixed(telemetry.Status{
		Name: hostile, Component: hostile, State: hostile, LastError: hostile, NextTry: time.Now(), WaitSource: hostile,
	}))

	text, document := r.text(), get(r.Handler(), "/?format=json").Body.String()
	contains(t, text, "a\ufffd[2J\ufffd]0;title\ufffd  b\ufffd31m\ufffd\ufffd<script>")
	for line := range strings.SplitSeq(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) || utf8.RuneCountInString(line) > 100 {
			t.Errorf("unfit for a terminal: %q", line)
		}
	}
	for _, raw := range []string{"<", `\u001b`, "\u009b", "\u202e"} {
		if strings.Contains(document, raw) {
			t.Errorf("%q is in the JSON:\n%s", raw, document)
		}
	}
}

func TestPipeGetsNoColor(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	r := newFixture(t)
	r.call("db")
	reader, writer, err := os.Pipe()
	check.NoError(t, err)
	defer reader.Close()
	check.NoError(t, r.WriteTimeline(writer))
	check.NoError(t, writer.Close())
	got, err := io.ReadAll(reader)
	check.NoError(t, err)
	contains(t, string(got), "db (retry): 1 ok")
	check.Equal(t, "escapes", strings.Contains(string(got), "\x1b"), false)
	check.ErrorIs(t, r.WriteTimeline(writer), os.ErrClosed)
}
