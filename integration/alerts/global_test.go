package alerts_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// Programs make their exporters first, since a meter provider needs one.
func TestLossStartsAtZeroInAGlobalProviderThatIsSetLater(t *testing.T) {
	if _, set := otel.GetMeterProvider().(*sdkmetric.MeterProvider); set {
		t.Skip("a process can set the global provider for the first time only once")
	}
	collector, err := otlptest.Start()
	check.NoError(t, err)
	defer collector.Stop()
	exp, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpoint(collector.URL()))
	check.NoError(t, err)

	registry := prometheus.NewRegistry()
	reader, err := otelprom.New(otelprom.WithRegisterer(registry))
	check.NoError(t, err)
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	families, err := registry.Gather()
	check.NoError(t, err)
	var lost []float64
	for _, family := range families {
		if family.GetName() == "holdfast_export_lost_total" {
			lost = append(lost, family.GetMetric()[0].GetCounter().GetValue())
		}
	}
	check.Equal(t, "lost", lost, []float64{0})
	check.NoError(t, exp.Shutdown(t.Context()))
}
