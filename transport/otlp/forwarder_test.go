package otlp_test

import (
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

func TestForwarderKeepsItsSignalsApartAndRepairsTheirText(t *testing.T) {
	for _, w := range wires {
		inBubble(t, pdata, w, func(r *rig) {
			fwd, err := otlp.NewForwarder(r.Context(), r.options(otlp.WithName("relay"))...)
			check.NoError(r, err)

			spans, points, records := ptrace.NewTraces(), pmetric.NewMetrics(), plog.NewLogs()
			spans.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty().SetName("caf\xe9")
			metric := points.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
			metric.SetEmptyGauge().DataPoints().AppendEmpty()
			metric.Gauge().DataPoints().AppendEmpty().Attributes().PutStr("caf\xe9", "")
			records.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty().Body().SetStr("caf\xe9")
			spans.MarkReadOnly()

			r.collector.Script(unavailable)
			check.NoError(r, fwd.ExportTraces(r.Context(), spans))
			check.NoError(r, fwd.ExportMetrics(r.Context(), points))
			check.NoError(r, fwd.ExportLogs(r.Context(), records))
			check.Equal(r, "stats", fwd.Stats(), otlp.ForwarderStats{
				Traces: otlp.Stats{Queued: 1}, Metrics: otlp.Stats{Delivered: 2}, Logs: otlp.Stats{Delivered: 1},
			})
			var states []string
			for _, reporter := range fwd.Reporters() {
				states = append(states, reporter.Status().Name+" "+string(reporter.Status().State))
			}
			check.Equal(r, "states", states, []string{"relay.traces failing", "relay.metrics healthy", "relay.logs healthy"})
			check.NoError(r, fwd.Shutdown(r.Context()))

			got := r.collector.Requests()
			check.Equal(r, "text", []any{
				spansIn(got[3].Traces)[0].Name(),
				got[1].Metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).Gauge().DataPoints().At(1).Attributes().AsRaw(),
				got[2].Logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0).Body().AsRaw(),
			}, []any{"caf\uFFFD", map[string]any{"caf\uFFFD": ""}, []byte("caf\xe9")})
		})
	}
}
