package holdfast_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
)

type noPropagator struct{ propagation.Baggage }

func (noPropagator) Fields() []string { return nil }

func TestTheExporterVariablesChooseWhereEachSignalGoes(t *testing.T) {
	for _, tc := range []struct {
		value         string
		otlp, console bool
		report        string
	}{
		{"otlp", true, false, ""},
		{` "NONE" `, false, false, ""},
		{"console", false, true, ""},
		{"Console, otlp,", true, true, ""},
		{"zipkin", true, false, "entry 1 of OTEL_TRACES_EXPORTER is ignored"},
		{"console,prometheus", false, true, "entry 2 of OTEL_METRICS_EXPORTER is ignored"},
		{"none,otlp", true, false, "none in OTEL_LOGS_EXPORTER is ignored"},
	} {
		t.Run(tc.value, func(t *testing.T) {
			r := newRig(t, "OTEL_TRACES_EXPORTER="+tc.value, "OTEL_METRICS_EXPORTER="+tc.value, "OTEL_LOGS_EXPORTER="+tc.value)
			stdout, stderr := runProgram(t, "flush")
			for _, name := range allSignals {
				check.Equal(t, name+" at the backend", slices.Contains(r.received().names, name), tc.otlp)
				check.Equal(t, name+" on the console", strings.Contains(stdout, `"`+name+`"`), tc.console)
			}
			wantText(t, stderr, tc.report)
			check.Equal(t, "it is silent", stderr == "", tc.report == "")
		})
	}
}

func TestOneSignalCanBeTurnedOff(t *testing.T) {
	r := newRig(t, "OTEL_METRICS_EXPORTER=none")
	r.run()
	check.Equal(t, "paths", r.received().paths, []string{"/v1/logs", "/v1/traces"})
}

func TestADisabledSDKStillPropagates(t *testing.T) {
	r := newRig(t, "OTEL_SDK_DISABLED=TRUE", "OTEL_PROPAGATORS=jaeger")
	before := otel.GetTracerProvider()
	r.run()
	check.Equal(t, "the provider is as it was", otel.GetTracerProvider() == before, true)
	check.Equal(t, "requests", len(r.backend.Requests()), 0)
	check.Equal(t, "fields", otel.GetTextMapPropagator().Fields(), []string{"uber-trace-id"})
}

func TestPropagators(t *testing.T) {
	const unknown = "of OTEL_PROPAGATORS is ignored"
	for value, want := range map[string]struct{ headers, reports []string }{
		"":                     {headers: []string{"traceparent"}},
		"none":                 {},
		"b3":                   {headers: []string{"b3"}},
		`"TraceContext, B3, "`: {headers: []string{"b3", "traceparent"}},
		"b3multi":              {headers: []string{"x-b3-sampled", "x-b3-spanid", "x-b3-traceid"}},
		"xray,w3c":             {[]string{"X-Amzn-Trace-Id"}, []string{"entry 2 " + unknown}},
		"w3c":                  {[]string{"traceparent"}, []string{"entry 1 " + unknown}},
	} {
		t.Run(value, func(t *testing.T) {
			r := newRig(t, "OTEL_PROPAGATORS="+value)
			r.start()
			ctx, _ := otel.Tracer("shop").Start(t.Context(), "checkout")
			headers := propagation.MapCarrier{}
			otel.GetTextMapPropagator().Inject(ctx, headers)
			check.Equal(t, "headers", slices.Sorted(maps.Keys(headers)), want.headers)
			r.wantReports(want.reports...)
		})
	}
}

func TestSamplers(t *testing.T) {
	for _, tc := range []struct {
		name, ratio string
		// sampled is for a root, and for the children of a sampled and an unsampled parent.
		sampled string
		reports []string
	}{
		{"", "", "yyn", nil},
		{"always_on", "junk", "yyy", nil},
		{` "Always_Off"`, "", "nnn", nil},
		{"parentbased_always_off", "", "nyn", nil},
		{"traceidratio", "", "yyy", nil},
		{"traceidratio", "'0'", "nnn", nil},
		{`"parentbased_traceidratio"`, " 0.0 ", "nyn", nil},
		{"parentbased_traceidratio", "0,1", "yyn", []string{"OTEL_TRACES_SAMPLER_ARG is ignored"}},
		{"traceidratio", "NaN", "yyy", []string{"OTEL_TRACES_SAMPLER_ARG is ignored"}},
		{"jaeger_remote", "endpoint=x", "yyn", []string{"OTEL_TRACES_SAMPLER is ignored"}},
	} {
		t.Run(tc.name+" "+tc.ratio, func(t *testing.T) {
			r := newRig(t, "OTEL_TRACES_SAMPLER="+tc.name, "OTEL_TRACES_SAMPLER_ARG="+tc.ratio)
			r.start()
			parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
			got := ""
			for _, parent := range []trace.SpanContext{{}, parent.WithTraceFlags(trace.FlagsSampled), parent} {
				_, span := otel.Tracer("shop").Start(trace.ContextWithRemoteSpanContext(t.Context(), parent), "checkout")
				got += map[bool]string{true: "y", false: "n"}[span.SpanContext().IsSampled()]
			}
			check.Equal(t, "sampled", got, tc.sampled)
			r.wantReports(tc.reports...)
		})
	}
}

func TestTheSDKsOwnVariablesMayBeInQuotes(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const attributes = `"team=blue, region='eu west',quoted=%22x%22,"`
		r := newRigInMemory(t, "OTEL_SERVICE_NAME=\uFEFF'shop'\r", "OTEL_RESOURCE_ATTRIBUTES="+attributes,
			`OTEL_METRIC_EXPORT_INTERVAL="2000"`, `OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="3" `, `OTEL_BSP_SCHEDULE_DELAY="100"`)
		r.start()
		check.Equal(t, "the variable afterwards", os.Getenv("OTEL_RESOURCE_ATTRIBUTES"), attributes)
		emit()
		time.Sleep(3 * time.Second)

		got := r.received()
		check.Equal(t, "items", got.names, allSignals)
		for _, res := range got.resources {
			maps.DeleteFunc(res, func(key string, _ any) bool { return strings.HasPrefix(key, "telemetry.sdk.") })
			check.Equal(t, "resource", res, map[string]any{"service.name": "shop", "team": "blue", "region": "eu west", "quoted": `"x"`})
		}
		check.Equal(t, "the span's and the record's attribute",
			[]any{got.spans[0].Attributes().AsRaw()["item"], got.records[0].Attributes().AsRaw()["item"]}, []any{"tea", "tea"})
		r.wantReports()
	})
}

func TestAVariableThatCannotBeServedIsNamedOnceAndStopsNothing(t *testing.T) {
	for _, name := range []string{
		"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE", "OTEL_ENTITIES", "OTEL_METRICS_PRODUCERS", "OTEL_LOG_LEVEL",
		"OTEL_SDK_DISABLED", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_METRICS_EXEMPLAR_FILTER", "OTEL_METRIC_EXPORT_INTERVAL",
		"OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_SPAN_LINK_COUNT_LIMIT", "OTEL_LOGRECORD_ATTRIBUTE_COUNT_LIMIT", "OTEL_BLRP_MAX_QUEUE_SIZE",
		"OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_HEADERS", "HOLDFAST_QUEUE_BYTES", "HOLDFAST_PAGE",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, name+"=junk")
			r.run()
			r.wantReports(name + " is ignored")
			check.Equal(t, "items", r.received().names, allSignals)
		})
	}
}
