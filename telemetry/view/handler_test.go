package view_test

import (
	"bytes"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

var reference = regexp.MustCompile(`(?:src|href)="([^"]*)"`)

func TestPageWorksWhereverItIsMounted(t *testing.T) {
	h := newFixture(t).Handler()
	mux := http.NewServeMux()
	mux.Handle("/{$}", h)
	mux.Handle("/exact", h)
	mux.Handle("/debug/tree/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped/", h))

	for _, path := range []string{"/", "/exact", "/debug/tree/", "/debug/tree/more", "/stripped/"} {
		page := get(mux, path)
		contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
		contains(t, page.Body.String(), "<title>holdfast</title>", "?asset=page.js", "?format=json")
		for _, match := range reference.FindAllStringSubmatch(page.Body.String(), -1) {
			target, err := (&url.URL{Path: path}).Parse(match[1])
			check.NoError(t, err)
			got := get(mux, target.String())
			if target.Host != "" || got.Code != http.StatusOK || got.Header().Get("Content-Type") == "" || got.Body.String() == page.Body.String() {
				t.Errorf("%s refers to %s, which gives %d %s", path, target, got.Code, got.Header().Get("Content-Type"))
			}
		}
	}
}

func TestRequests(t *testing.T) {
	h := newFixture(t).Handler()
	for target, want := range map[string]struct {
		code int
		body string
	}{
		"/?format=json":              {http.StatusOK, `"groups":[]`},
		"/?Format=%20JSON/":          {http.StatusOK, `"groups":[]`},
		"/?format=json&after=junk":   {http.StatusOK, `"groups":[]`},
		"/?format=text":              {http.StatusOK, "sdktrace.WithSpanProcessor"},
		"/?format=html":              {http.StatusOK, "<!doctype html>"},
		"/?format=xml":               {http.StatusBadRequest, "html, json or text"},
		"/?asset=missing.js":         {http.StatusNotFound, "no such asset"},
		"/?asset=../handler.go":      {http.StatusNotFound, "no such asset"},
		"/?asset=../assets/page.css": {http.StatusNotFound, "no such asset"},
	} {
		got := get(h, target)
		check.Equal(t, target, got.Code, want.code)
		contains(t, got.Body.String(), want.body)
	}

	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	check.Equal(t, "POST", w.Code, http.StatusMethodNotAllowed)
}

// The document is a promise to users: fields may be added, and none changed.
func TestJSON(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		r.tp = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r), sdktrace.WithIDGenerator(newSeededIDs()))
		source := r.source(telemetry.ComponentExporter, "otlp")
		time.Sleep(time.Second)
		c := &record.Call{Source: source, MaxAttempts: 5}
		c.Begin(t.Context(), time.Time{})
		time.Sleep(1500 * time.Microsecond)
		result := failure(record.Typed("429", errBusy), 2*time.Second, telemetry.WaitServer)
		result.Attributes = []attribute.KeyValue{telemetry.RemainingKey.Int(4), attribute.Bool("flag", true)}
		try(c, result)
		source.Transition(circuit.Transition{To: circuit.Open, Reason: "failures"}, trace.SpanContextFromContext(c.Context()))
		time.Sleep(time.Second)
		c.End(telemetry.OutcomeDropped, errBusy, time.Time{}, telemetry.ItemsKey.Int(512), telemetry.LostKey.Int(512))
		r.Watch(fixed(telemetry.Status{
			Name: "otlp", Component: telemetry.ComponentExporter, State: telemetry.StateFailing,
			Since: time.Now().Add(-time.Second), Failures: 1, MaxFailures: 5, LastError: "busy",
			NextTry: time.Now().Add(time.Second), WaitSource: telemetry.WaitServer,
			Items: telemetry.Items{Delivered: 1, Rejected: 2, Dropped: 512, Queued: 4},
		}), withHistory{fixed(troubledExporter()), lastMinute()})
		source.Switch(record.Switch{At: time.Now(), From: "primary", To: "fallback", Reason: "failing", Cause: record.Typed("503", errBusy)}, trace.SpanContext{})

		var pretty bytes.Buffer
		check.NoError(t, json.Indent(&pretty, get(r.Handler(), "/?format=json").Body.Bytes(), "", "  "))
		checkGolden(t, "document.json", pretty.String())
	})
}

func TestJSONTakesAnyAttribute(t *testing.T) {
	r := newFixture(t)
	r.fail("db", errBusy, resilience.WithAttributes(
		attribute.Float64("nan", math.NaN()), telemetry.WaitKey.Float64(math.Inf(1)),
		attribute.StringSlice("list", []string{"a", "b"}), attribute.String("url", "https://user:secret@db/path?token=secret")))
	contains(t, get(r.Handler(), "/?format=json").Body.String(), `"nan":"NaN"`, `"list":"[\"a\",\"b\"]"`, `"url":"https://db/path"`)
}

func TestCursorLeavesOutWhatIsUnchanged(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		source := r.source(telemetry.ComponentBreaker, "db")
		begin(source, time.Time{}).End(telemetry.OutcomeOK, nil, time.Time{})
		changing := begin(source, time.Time{})
		r.flap("db")
		first := r.read()
		was := first.Groups[0]

		try(changing, record.Result{Err: errBusy})
		now := r.readAfter(first.Cursor).Groups[0]
		check.Equal(t, "unchanged", now.Unchanged, []int{was.Calls[0].ID, was.Transitions[0].ID})
		check.Equal(t, "calls, transitions", []int{len(now.Calls), len(now.Transitions)}, []int{1, 0})
		check.Equal(t, "changed", now.Calls[0].ID, was.Calls[1].ID)
		check.Equal(t, "band", now.states(), was.states())

		time.Sleep(time.Second)
		restarted := newFixture(t)
		restarted.call("db")
		check.Equal(t, "calls after a restart", len(restarted.readAfter(first.Cursor).Groups[0].Calls), 1)
	})
}
