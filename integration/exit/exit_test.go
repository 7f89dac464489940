// Package exit_test stops a program under the official exporters and under holdfast's, in
// the same faults, and compares what reaches the backend.
package exit_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const items = 99

// A fault begins just before the program stops.
type fault func(*otlptest.Collector)

func answering(reply otlptest.Reply, d time.Duration) fault {
	return func(c *otlptest.Collector) {
		ends := time.Now().Add(d)
		c.Decide(func(req otlptest.Request) otlptest.Reply {
			if req.Time.Before(ends) {
				return reply
			}
			return otlptest.Accept()
		})
	}
}

func once(reply otlptest.Reply) fault { return func(c *otlptest.Collector) { c.Script(reply) } }

var unavailable = otlptest.Fail(http.StatusServiceUnavailable, "overloaded")

var faults = map[string]fault{
	"none":                   func(*otlptest.Collector) {},
	"503 for 200ms":          answering(unavailable, 200*time.Millisecond),
	"503 for 3s":             answering(unavailable, 3*time.Second),
	"503 for 7s":             answering(unavailable, 7*time.Second),
	"503 for 9.5s":           answering(unavailable, 9500*time.Millisecond),
	"502 after 2s, for 3s":   answering(otlptest.Fail(http.StatusBadGateway, "").After(2*time.Second), 3*time.Second),
	"Retry-After 2":          once(otlptest.Throttle(2 * time.Second)),
	"Retry-After 6":          once(otlptest.Throttle(6 * time.Second)),
	"Retry-After 9":          once(otlptest.Throttle(9 * time.Second)),
	"Retry-After 1, for 6s":  answering(otlptest.Throttle(time.Second), 6*time.Second),
	"answers take 800ms":     answering(otlptest.Accept().After(800*time.Millisecond), time.Hour),
	"answers take 4s":        answering(otlptest.Accept().After(4*time.Second), time.Hour),
	"answers take 9.9s":      answering(otlptest.Accept().After(9900*time.Millisecond), time.Hour),
	"one request hangs":      once(otlptest.Hang()),
	"one connection is lost": once(otlptest.Reset()),
	"a restart of 3s": func(c *otlptest.Collector) {
		c.Stop()
		time.AfterFunc(3*time.Second, func() { _ = c.Restart() })
	},
}

func attributesIn(req otlptest.Request) (all []pcommon.Map) {
	for _, resource := range req.Traces.ResourceSpans().All() {
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			all = append(all, span.Attributes())
		}
	}
	for _, resource := range req.Metrics.ResourceMetrics().All() {
		if m := resource.ScopeMetrics().At(0).Metrics().At(0); m.Name() == "steps" {
			for _, point := range m.Sum().DataPoints().All() {
				all = append(all, point.Attributes())
			}
		}
	}
	for _, resource := range req.Logs.ResourceLogs().All() {
		for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
			all = append(all, record.Attributes())
		}
	}
	return all
}

// stop runs a program, and returns how many of its last items arrived and how long its
// Shutdown took. With warm, the program has exported before.
func stop(t *testing.T, s signal, how setup, f fault, timeout time.Duration, warm bool) (arrived int, took time.Duration) {
	check.InBubble(t, func(t *testing.T) {
		collector, err := otlptest.Start(otlptest.InMemory())
		check.NoError(t, err)
		defer collector.Stop()
		transport := &http.Transport{DialContext: collector.Dial}
		defer transport.CloseIdleConnections()
		emit, provider := s.start(t, how, collector.URL(), &http.Client{Transport: transport})
		if warm {
			emit(0)
			check.NoError(t, provider.ForceFlush(t.Context()))
		}
		before := len(collector.Requests())
		f(collector)
		for i := range items {
			emit(i)
		}
		ctx, began := context.Background(), time.Now()
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		_ = provider.Shutdown(ctx) // the backend's count is what matters
		took = time.Since(began)
		steps := map[int64]bool{}
		for _, req := range collector.Requests()[before:] {
			for _, attrs := range attributesIn(req) {
				if step, ok := attrs.Get("step"); ok && req.Accepted {
					steps[step.Int()] = true
				}
			}
		}
		arrived = len(steps)
		time.Sleep(2 * time.Minute) // the SDK may leave an export running
	})
	return arrived, took
}

func TestNoLessArrivesAtExitThanWithTheOfficialExporters(t *testing.T) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	var runs, theirs, ours int
	for name, f := range faults {
		for j, s := range signals {
			for i, timeout := range []time.Duration{0, time.Second, 5 * time.Second, 9 * time.Second, 25 * time.Second} {
				t.Run(fmt.Sprintf("%s/%s/%v", name, s.name, timeout), func(t *testing.T) {
					warm := i%2 == 0
					want, took := stop(t, s, official, f, timeout, warm)
					if timeout > 0 && took > timeout*9/10 {
						want = 0 // holdfast leaves the last tenth to the next provider
					}
					setups := []setup{swapped, spooled, journaled}
					one := []setup{setups[(i+j)%len(setups)]}
					for _, how := range check.Scale(one, one, setups) {
						got, _ := stop(t, s, how, f, timeout, warm)
						if got < want {
							t.Errorf("%s: %d items arrived, and %d under the official exporter", how, got, want)
						}
						runs, theirs, ours = runs+1, theirs+want/items, ours+got/items
					}
				})
			}
		}
	}
	t.Logf("of %d exits, holdfast delivered in %d and the official exporters in %d", runs, ours, theirs)
	if theirs < runs/4 {
		t.Error("the official exporters deliver too seldom for the comparison to mean anything")
	}
}
