package encodetest

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// JSON rewrites a protobuf request as OTLP/JSON, with the Collector's decoder and encoder.
func JSON(signal *encode.Signal, request []byte) ([]byte, error) {
	switch signal {
	case encode.Traces:
		return transcode(request, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.JSONMarshaler).MarshalTraces)
	case encode.Metrics:
		return transcode(request, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.JSONMarshaler).MarshalMetrics)
	}
	return transcode(request, new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.JSONMarshaler).MarshalLogs)
}

func transcode[T any](request []byte, from func([]byte) (T, error), to func(T) ([]byte, error)) ([]byte, error) {
	data, err := from(request)
	if err != nil {
		return nil, err
	}
	return to(data)
}
