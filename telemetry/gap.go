package telemetry

import "go.opentelemetry.io/otel/attribute"

// GapName names the span, or the log record's event, by which an exporter tells
// its backend that data was lost. A gap also has [NameKey].
const GapName = "telemetry.gap"

// CanaryName names the one span, log record or gauge that an exporter sends to find out
// whether its backend takes anything. It is that item's service.name too.
const CanaryName = "holdfast.canary"

// Attributes of a gap.
const (
	// GapItemsKey is the number of spans or log records that were lost.
	GapItemsKey = attribute.Key("holdfast.gap.items")
	// GapKindKey is "rejected" or "dropped".
	GapKindKey = attribute.Key("holdfast.gap.kind")
	// GapReasonKey is the cause as the exporter's metrics give it in error.type,
	// such as "queue_full", "expired" or "400".
	GapReasonKey = attribute.Key("holdfast.gap.reason")
	// GapMessageKey is the latest cause in words, without secrets.
	GapMessageKey = attribute.Key("holdfast.gap.message")
	// GapStartKey and GapEndKey are when the exporter took the first and the
	// last of the items, in the form of RFC 3339.
	GapStartKey = attribute.Key("holdfast.gap.start")
	GapEndKey   = attribute.Key("holdfast.gap.end")
)
