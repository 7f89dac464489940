// Package encode turns the SDK's data into OTLP protobuf with no intermediate
// tree, and knows the rest of the schema that delivery needs: how to cut a
// request. Package decode reads what others have encoded.
//
// Field numbers are those of opentelemetry-proto, and are named in a comment
// where the value does not name them.
package encode

import "google.golang.org/protobuf/encoding/protowire"

// Payload is an encoded export request.
type Payload struct {
	Data []byte
	// Items is the number of spans, data points or log records.
	Items int
	// Own says that the items are spans which exporters caused. Those never share a
	// payload with the program's.
	Own bool
	// Skipped counts the items that could not be encoded, apart from Items.
	Skipped    int
	WhySkipped error
}

// Signal describes one kind of telemetry.
type Signal struct {
	// Name is the signal in URL paths, variables and spool directories.
	Name string
	// Noun is the plural of its item, for messages.
	Noun string
	// Kind, Unit and Exporter are its words in the semantic conventions for
	// exporters' metrics.
	Kind, Unit, Exporter string
	// Method is its gRPC method.
	Method string

	// path holds, for each level from the request down to an item, the set of
	// fields that lead there.
	path []fieldSet
	// rejectedKey is the count's name in a partial success in JSON.
	rejectedKey string
}

type fieldSet uint16

func (s fieldSet) has(n protowire.Number) bool { return s>>n&1 == 1 }

// The signals.
var (
	Traces = &Signal{
		Name: "traces", Noun: "spans", Kind: "span", Unit: "{span}", Exporter: "span",
		Method:      "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
		path:        []fieldSet{1 << 1, 1 << 2, 1 << 2},
		rejectedKey: "rejectedSpans",
	}
	Metrics = &Signal{
		Name: "metrics", Noun: "data points", Kind: "metric_data_point", Unit: "{data_point}", Exporter: "metric",
		Method:      "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
		path:        []fieldSet{1 << 1, 1 << 2, 1 << 2, 1<<gauge | 1<<sum | 1<<histogram | 1<<exponentialHistogram | 1<<summary, 1 << 1},
		rejectedKey: "rejectedDataPoints",
	}
	Logs = &Signal{
		Name: "logs", Noun: "log records", Kind: "log", Unit: "{log_record}", Exporter: "log",
		Method:      "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
		path:        []fieldSet{1 << 1, 1 << 2, 1 << 2},
		rejectedKey: "rejectedLogRecords",
	}
)

// Signals lists them.
var Signals = []*Signal{Traces, Metrics, Logs}
