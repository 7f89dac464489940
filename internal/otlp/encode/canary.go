package encode

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Canary returns a request of one small item with that time.
//
// It is the same in every program. With the program's resource it would advance the
// program's Loki stream or Prometheus target_info series, and so make a backlog too old.
// With a resource for each process, it would add a billed series for each.
func (s *Signal) Canary(at time.Time) []byte {
	res := resource.NewSchemaless(attribute.String("service.name", telemetry.CanaryName))
	scope := instrumentation.Scope{Name: telemetry.ScopeName}
	if s == Metrics {
		gauge := metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Time: at, Value: 1}}}
		return ResourceMetrics(&metricdata.ResourceMetrics{Resource: res, ScopeMetrics: []metricdata.ScopeMetrics{
			{Scope: scope, Metrics: []metricdata.Metrics{{Name: telemetry.CanaryName, Data: gauge}}},
		}}).Data
	}
	batch := NewBatch()
	into := batch.next(res, &scope)
	b, item := Begin(into.body, 2)
	if s == Logs {
		b = appendCount(appendTime(b, 1, at), 2, int(log.SeverityInfo))
		b = appendValue(b, 5, new(attribute.StringValue("holdfast is checking that this backend takes data")))
		b = appendString(appendTime(b, 11, at), 12, telemetry.CanaryName)
	} else {
		b = appendString(appendRandomIdentity(b), 5, telemetry.CanaryName)
		b = appendTime(appendTime(appendCount(b, 6, int(trace.SpanKindInternal)), 7, at), 8, at)
	}
	into.body = End(b, item)
	return batch.Finish().Data
}
