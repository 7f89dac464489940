package otlptest

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
)

// Request is an export request as the collector received it.
type Request struct {
	Time time.Time
	// Path is the URL's path, or the gRPC method.
	Path   string
	Header http.Header
	// Bytes is the size of the body after decompression.
	Bytes int
	// Items is the number of spans, data points or log records.
	Items int
	// Accepted is true once the reply has been a full or partial success.
	Accepted bool

	// The signals that the request does not carry are empty.
	Traces  ptrace.Traces
	Metrics pmetric.Metrics
	Logs    plog.Logs
}

// message is what pdata's requests and responses of all signals have in common.
type message interface {
	MarshalProto() ([]byte, error)
	MarshalJSON() ([]byte, error)
	UnmarshalProto([]byte) error
	UnmarshalJSON([]byte) error
}

// decode reads a request. A path that names neither metrics nor logs, by its
// end or by its gRPC service, is taken to be for traces. The function that it
// returns builds the answer of a success.
func decode(path string, header http.Header, body []byte, json bool) (Request, func(Reply) message, error) {
	traces, metrics, logs := ptraceotlp.NewExportRequest(), pmetricotlp.NewExportRequest(), plogotlp.NewExportRequest()
	into, answer := message(traces), tracesAnswer
	if strings.HasSuffix(path, "metrics") || strings.Contains(path, "MetricsService") {
		into, answer = metrics, metricsAnswer
	} else if strings.HasSuffix(path, "logs") || strings.Contains(path, "LogsService") {
		into, answer = logs, logsAnswer
	}
	unmarshal := into.UnmarshalProto
	if json {
		unmarshal = into.UnmarshalJSON
	}
	if err := unmarshal(body); err != nil {
		return Request{}, nil, fmt.Errorf("decoding the request: %w", err)
	}
	req := Request{
		Time: time.Now(), Path: path, Header: header, Bytes: len(body),
		Traces: traces.Traces(), Metrics: metrics.Metrics(), Logs: logs.Logs(),
	}
	req.Items = req.Traces.SpanCount() + req.Metrics.DataPointCount() + req.Logs.LogRecordCount()
	return req, answer, nil
}

func tracesAnswer(r Reply) message {
	answer := ptraceotlp.NewExportResponse()
	answer.PartialSuccess().SetRejectedSpans(r.rejected)
	answer.PartialSuccess().SetErrorMessage(r.message)
	return answer
}

func metricsAnswer(r Reply) message {
	answer := pmetricotlp.NewExportResponse()
	answer.PartialSuccess().SetRejectedDataPoints(r.rejected)
	answer.PartialSuccess().SetErrorMessage(r.message)
	return answer
}

func logsAnswer(r Reply) message {
	answer := plogotlp.NewExportResponse()
	answer.PartialSuccess().SetRejectedLogRecords(r.rejected)
	answer.PartialSuccess().SetErrorMessage(r.message)
	return answer
}
