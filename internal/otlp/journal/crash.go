package journal

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxOutput is where crash output is cut, and maxReason its first line.
	maxOutput = 64 << 10
	maxReason = 4 << 10
)

// OpenCrashOutput is Open for a stream of logs that holds only the runtime's crash output.
// That is kept from its return, unless the disk fails or hangs, until the stream's Close.
func OpenCrashOutput(cfg Config, res *resource.Resource) *Stream {
	s := Open(cfg)
	s.j.mu.Lock()
	s.crashOutput, s.origin, s.j.rewrite = true, encode.NewOrigin(res, new(instrumentation.Scope)), true
	s.j.file.wantsOutput.Store(true)
	s.j.mu.Unlock()
	s.Flush()
	return s
}

// crashRecord returns the log record that tells of a crash.
func crashRecord(c *telemetry.Crash, run, output string, origin *encode.Origin) encode.Part {
	event := encode.Event{
		Name: telemetry.CrashName, At: c.Time, Message: "the process ended without shutting down its telemetry",
		Attributes: []attribute.KeyValue{
			semconv.LogRecordUID(run),
			telemetry.CrashSpansKey.Int64(c.Spans),
			telemetry.CrashUnfinishedSpansKey.Int64(c.UnfinishedSpans),
			telemetry.CrashLogRecordsKey.Int64(c.LogRecords),
		},
	}
	if output == "" {
		return event.LogRecord(origin, log.SeverityWarn) // the program may have meant to exit
	}
	event.Message = c.Message
	event.Attributes = append(event.Attributes, semconv.ExceptionMessage(c.Message), semconv.ExceptionStacktrace(output))
	return event.LogRecord(origin, log.SeverityFatal)
}

// reasonIn returns why the runtime ended a process, or "" if there is no output.
//
// A panic or a signal is named before the first blank line. The message of a fatal error
// goes only to standard error, so the function that raised it stands in for it.
func reasonIn(output string) string {
	if output == "" {
		return ""
	}
	if first, _, _ := strings.Cut(output, "\n\n"); strings.HasPrefix(first, "panic: ") || strings.HasPrefix(first, "SIG") {
		first, _, _ = strings.Cut(first, "\nPC=")
		return strings.ToValidUTF8(strings.TrimSpace(first[:min(len(first), maxReason)]), "")
	}
	for line := range strings.Lines(output) {
		end := strings.LastIndexByte(line, '(')
		if end <= 0 || strings.HasPrefix(line, "\t") || strings.HasPrefix(line, "goroutine ") {
			continue
		}
		switch function := line[:end]; {
		case function == "runtime.newstack":
			return "fatal error: stack overflow"
		case function == "internal/runtime/maps.fatal":
			return "fatal error: concurrent use of a map"
		case !strings.HasSuffix(function, ".throw") && !strings.HasSuffix(function, ".fatal"):
			return "fatal error in " + strings.ToValidUTF8(function[:min(len(function), maxReason)], "")
		}
	}
	return "fatal error"
}
