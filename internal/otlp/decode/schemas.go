package decode

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// This file is opentelemetry-proto as a table. A test compares the two.

// schemas holds each signal's export request.
var schemas = map[*encode.Signal]*schema{
	encode.Traces:  requestSchema("Spans", "spans", spanSchema),
	encode.Metrics: requestSchema("Metrics", "metrics", metricSchema),
	encode.Logs:    requestSchema("Logs", "logRecords", logSchema),
}

var anyValueSchema = new(schema)

var keyValueSchema = message(scalar(1, "key", stringKind), nested(2, "value", anyValueSchema), scalar(3, "keyStrindex", int32Kind))

func init() { // AnyValue is recursive, which a declaration cannot be
	anyValueSchema.with(
		choice(scalar(1, "stringValue", stringKind)), choice(scalar(2, "boolValue", boolKind)),
		choice(scalar(3, "intValue", int64Kind)), choice(scalar(4, "doubleValue", doubleKind)),
		choice(nested(5, "arrayValue", message(repeated(nested(1, "values", anyValueSchema))))),
		choice(nested(6, "kvlistValue", message(keyValues(1, "values")))),
		choice(scalar(7, "bytesValue", bytesKind)), choice(scalar(8, "stringValueStrindex", int32Kind)),
	)
}

func keyValues(number protowire.Number, name string) member {
	return repeated(nested(number, name, keyValueSchema))
}

func droppedAttributes(number protowire.Number) member {
	return scalar(number, "droppedAttributesCount", uint32Kind)
}

// requestSchema returns the export request of a signal, such as "Spans", whose
// scopes hold items under a name.
func requestSchema(signal, name string, items *schema) *schema {
	entityRef := message(
		scalar(1, "schemaUrl", stringKind), scalar(2, "type", stringKind),
		repeated(scalar(3, "idKeys", stringKind)), repeated(scalar(4, "descriptionKeys", stringKind)),
	)
	resource := message(keyValues(1, "attributes"), droppedAttributes(2), repeated(nested(3, "entityRefs", entityRef)))
	scope := message(scalar(1, "name", stringKind), scalar(2, "version", stringKind), keyValues(3, "attributes"), droppedAttributes(4))
	byScope := message(nested(1, "scope", scope), repeated(nested(2, name, items)), scalar(3, "schemaUrl", stringKind))
	byResource := message(
		nested(1, "resource", resource), repeated(nested(scopesField, "scope"+signal, byScope)), scalar(3, "schemaUrl", stringKind),
		repeated(nested(formerScopesField, "instrumentationLibrary"+signal, byScope)),
	)
	// The names of old senders, and pdata's name for the old field.
	for _, spell := range []func(string) string{snakeCase, func(name string) string { return name }} {
		byScope.byName[spell("instrumentationLibrary")] = byScope.byNumber[1]
		byResource.byName[spell("deprecatedScope"+signal)] = byResource.former
	}
	return message(repeated(nested(1, "resource"+signal, byResource)))
}

var spanSchema = item(
	scalar(1, "traceId", traceIDKind), scalar(2, "spanId", spanIDKind), scalar(3, "traceState", stringKind),
	scalar(4, "parentSpanId", spanIDKind), scalar(5, "name", stringKind),
	enum(6, "kind", "SPAN_KIND_", "UNSPECIFIED INTERNAL SERVER CLIENT PRODUCER CONSUMER"),
	scalar(7, "startTimeUnixNano", fixed64Kind), scalar(8, "endTimeUnixNano", fixed64Kind),
	keyValues(9, "attributes"), droppedAttributes(10),
	repeated(nested(11, "events", message(
		scalar(1, "timeUnixNano", fixed64Kind), scalar(2, "name", stringKind), keyValues(3, "attributes"), droppedAttributes(4),
	))),
	scalar(12, "droppedEventsCount", uint32Kind),
	repeated(nested(13, "links", message(
		scalar(1, "traceId", traceIDKind), scalar(2, "spanId", spanIDKind), scalar(3, "traceState", stringKind),
		keyValues(4, "attributes"), droppedAttributes(5), scalar(6, "flags", fixed32Kind),
	))),
	scalar(14, "droppedLinksCount", uint32Kind),
	nested(15, "status", message(scalar(2, "message", stringKind), enum(3, "code", "STATUS_CODE_", "UNSET OK ERROR"))),
	scalar(16, "flags", fixed32Kind), scalar(17, "type", stringKind),
)

var logSchema = item(
	scalar(1, "timeUnixNano", fixed64Kind),
	enum(2, "severityNumber", "SEVERITY_NUMBER_", `UNSPECIFIED TRACE TRACE2 TRACE3 TRACE4 DEBUG DEBUG2 DEBUG3 DEBUG4
		INFO INFO2 INFO3 INFO4 WARN WARN2 WARN3 WARN4 ERROR ERROR2 ERROR3 ERROR4 FATAL FATAL2 FATAL3 FATAL4`),
	scalar(3, "severityText", stringKind), nested(5, "body", anyValueSchema), keyValues(6, "attributes"), droppedAttributes(7),
	scalar(8, "flags", fixed32Kind), scalar(9, "traceId", traceIDKind), scalar(10, "spanId", spanIDKind),
	scalar(11, "observedTimeUnixNano", fixed64Kind), scalar(12, "eventName", stringKind),
)

var metricSchema = message(
	scalar(1, "name", stringKind), scalar(2, "description", stringKind), scalar(3, "unit", stringKind),
	metricData(5, "gauge", numberPointSchema),
	metricData(7, "sum", numberPointSchema, temporalityMember, scalar(3, "isMonotonic", boolKind)),
	metricData(9, "histogram", histogramPointSchema, temporalityMember),
	metricData(10, "exponentialHistogram", exponentialPointSchema, temporalityMember),
	metricData(11, "summary", summaryPointSchema),
	keyValues(12, "metadata"),
)

var temporalityMember = enum(2, "aggregationTemporality", "AGGREGATION_TEMPORALITY_", "UNSPECIFIED DELTA CUMULATIVE")

func metricData(number protowire.Number, name string, points *schema, more ...member) member {
	m := nested(number, name, message(append(more, repeated(nested(1, "dataPoints", points)))...))
	m.exclusive = true
	return choice(m)
}

func pointSchema(members ...member) *schema {
	return item(append(members, scalar(2, "startTimeUnixNano", fixed64Kind), scalar(3, "timeUnixNano", fixed64Kind))...)
}

var (
	exemplarSchema = message(
		scalar(2, "timeUnixNano", fixed64Kind), choice(scalar(3, "asDouble", doubleKind)), scalar(4, "spanId", spanIDKind),
		scalar(5, "traceId", traceIDKind), choice(scalar(6, "asInt", sfixed64Kind)), keyValues(7, "filteredAttributes"),
	)
	numberPointSchema = pointSchema(
		choice(scalar(4, "asDouble", doubleKind)), repeated(nested(5, "exemplars", exemplarSchema)), choice(scalar(6, "asInt", sfixed64Kind)),
		keyValues(7, "attributes"), scalar(8, "flags", uint32Kind),
	)
	histogramPointSchema = pointSchema(
		scalar(4, "count", fixed64Kind), optional(scalar(5, "sum", doubleKind)),
		repeated(scalar(6, "bucketCounts", fixed64Kind)), repeated(scalar(7, "explicitBounds", doubleKind)),
		repeated(nested(8, "exemplars", exemplarSchema)), keyValues(9, "attributes"), scalar(10, "flags", uint32Kind),
		optional(scalar(11, "min", doubleKind)), optional(scalar(12, "max", doubleKind)),
	)
	bucketsSchema          = message(scalar(1, "offset", sint32Kind), repeated(scalar(2, "bucketCounts", uint64Kind)))
	exponentialPointSchema = pointSchema(
		keyValues(1, "attributes"), scalar(4, "count", fixed64Kind), optional(scalar(5, "sum", doubleKind)), scalar(6, "scale", sint32Kind),
		scalar(7, "zeroCount", fixed64Kind), nested(8, "positive", bucketsSchema), nested(9, "negative", bucketsSchema),
		scalar(10, "flags", uint32Kind), repeated(nested(11, "exemplars", exemplarSchema)),
		optional(scalar(12, "min", doubleKind)), optional(scalar(13, "max", doubleKind)), scalar(14, "zeroThreshold", doubleKind),
	)
	summaryPointSchema = pointSchema(
		scalar(4, "count", fixed64Kind), scalar(5, "sum", doubleKind),
		repeated(nested(6, "quantileValues", message(scalar(1, "quantile", doubleKind), scalar(2, "value", doubleKind)))),
		keyValues(7, "attributes"), scalar(8, "flags", uint32Kind),
	)
)
