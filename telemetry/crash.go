package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// CrashName is the event name of the log record that tells of a process which ended
// without Shutdown. The record has that process's resource. If the Go runtime ended the
// process, it also has exception.message and exception.stacktrace.
const CrashName = "holdfast.crash"

// Attributes of a crash, which count what was recovered from the process's journal.
const (
	CrashSpansKey           = attribute.Key("holdfast.crash.spans")
	CrashUnfinishedSpansKey = attribute.Key("holdfast.crash.unfinished_spans")
	CrashLogRecordsKey      = attribute.Key("holdfast.crash.log_records")
)

// UnfinishedKey is true on a span that was still open when its process died or shut
// down. The span's end is then the process's last sign of life.
const UnfinishedKey = attribute.Key("holdfast.span.unfinished")

// Crash describes a process that ended without Shutdown, and what was recovered from
// its journal, in both signals.
type Crash struct {
	// Time is the process's last sign of life.
	Time time.Time
	// Message is the runtime's reason, such as "panic: boom". It is empty if the process
	// was killed or exited by itself. It is the program's text: escape it before display.
	Message string
	// Neighbor says that the process was found while this one was running, and so was
	// probably not its previous run.
	Neighbor bool
	// Spans had ended, and UnfinishedSpans had not.
	Spans, UnfinishedSpans, LogRecords int64
	// Damaged counts the items that could not be read. They also count as dropped.
	Damaged int64
}
