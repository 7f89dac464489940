package clitest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// EachProtocol runs test with the backend's protocol set to HTTP, and then to gRPC.
func EachProtocol(t *testing.T, test func(*testing.T)) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			test(t)
		})
	}
}

// Numbered returns n names that begin with the prefix.
func Numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+" "+strconv.Itoa(i))
	}
	return names
}

// Request returns an OTLP request with a span, a data point or a log record for each name.
func Request(signal *encode.Signal, names ...string) (request []byte) {
	// Marshaling has no way to fail.
	switch signal {
	case encode.Traces:
		data := ptrace.NewTraces()
		spans := data.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
		for _, name := range names {
			spans.AppendEmpty().SetName(name)
		}
		request, _ = new(ptrace.ProtoMarshaler).MarshalTraces(data)
	case encode.Metrics:
		data := pmetric.NewMetrics()
		metrics := data.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
		for _, name := range names {
			metric := metrics.AppendEmpty()
			metric.SetName(name)
			metric.SetEmptyGauge().DataPoints().AppendEmpty()
		}
		request, _ = new(pmetric.ProtoMarshaler).MarshalMetrics(data)
	case encode.Logs:
		data := plog.NewLogs()
		records := data.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
		for _, name := range names {
			records.AppendEmpty().SetEventName(name)
		}
		request, _ = new(plog.ProtoMarshaler).MarshalLogs(data)
	}
	return request
}

// names undoes Request, and leaves out holdfast's own items.
func names(req otlptest.Request) (all []string) {
	for _, resource := range req.Traces.ResourceSpans().All() {
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			all = append(all, span.Name())
		}
	}
	for _, resource := range req.Metrics.ResourceMetrics().All() {
		for _, metric := range resource.ScopeMetrics().At(0).Metrics().All() {
			all = append(all, metric.Name())
		}
	}
	for _, resource := range req.Logs.ResourceLogs().All() {
		for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
			all = append(all, record.EventName())
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return strings.HasPrefix(name, "holdfast.") })
}

// Refusing starts a collector that answers a request with the status, in words that mean
// nothing, if refuses says so of its items' names.
func Refusing(t *testing.T, status int, refuses func(names []string) bool) *otlptest.Collector {
	c := Collector(t)
	c.Decide(func(req otlptest.Request) otlptest.Reply {
		if refuses(names(req)) {
			return otlptest.Fail(status, "computer says no")
		}
		return otlptest.Accept()
	})
	return c
}

// AnyBad reports whether any of the names begins with "bad".
func AnyBad(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "bad") })
}

// Accepted returns the names of the items that c has accepted, as they arrived.
func Accepted(c *otlptest.Collector) (all []string) {
	for _, req := range c.Requests() {
		if req.Accepted {
			all = append(all, names(req)...)
		}
	}
	return all
}
