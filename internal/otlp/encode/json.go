package encode

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// JSON rewrites a protobuf request as OTLP/JSON.
func (s *Signal) JSON(request []byte) ([]byte, error) { return s.toJSON(request) }

func tracesToJSON(request []byte) ([]byte, error) {
	return transcode(request, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.JSONMarshaler).MarshalTraces)
}

func metricsToJSON(request []byte) ([]byte, error) {
	return transcode(request, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.JSONMarshaler).MarshalMetrics)
}

func logsToJSON(request []byte) ([]byte, error) {
	return transcode(request, new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.JSONMarshaler).MarshalLogs)
}

func transcode[T any](request []byte, from func([]byte) (T, error), to func(T) ([]byte, error)) ([]byte, error) {
	data, err := from(request)
	if err != nil {
		return nil, err
	}
	return to(data)
}
