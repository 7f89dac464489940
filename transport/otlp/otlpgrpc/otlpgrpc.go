// Package otlpgrpc gives the exporters of package otlp a gRPC transport, with the
// options of the official gRPC exporters.
//
// Its constructors also take the options of package otlp, and fail on those
// that are marked HTTP only. Importing it registers the gzip and zstd
// compressors with gRPC.
package otlpgrpc

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/grpcwire"
	"github.com/holdfast/holdfast/transport/otlp"
)

// NewTraceExporter is [otlp.NewTraceExporter] over gRPC.
func NewTraceExporter(ctx context.Context, opts ...Option) (*otlp.TraceExporter, error) {
	return otlp.NewTraceExporter(ctx, overGRPC(opts)...)
}

// NewMetricExporter is [otlp.NewMetricExporter] over gRPC.
func NewMetricExporter(ctx context.Context, opts ...Option) (*otlp.MetricExporter, error) {
	return otlp.NewMetricExporter(ctx, overGRPC(opts)...)
}

// NewLogExporter is [otlp.NewLogExporter] over gRPC.
func NewLogExporter(ctx context.Context, opts ...Option) (*otlp.LogExporter, error) {
	return otlp.NewLogExporter(ctx, overGRPC(opts)...)
}

// NewForwarder is [otlp.NewForwarder] over gRPC.
func NewForwarder(ctx context.Context, opts ...Option) (*otlp.Forwarder, error) {
	return otlp.NewForwarder(ctx, overGRPC(opts)...)
}

// WithProtocolFromEnv lets OTEL_EXPORTER_OTLP_PROTOCOL, or the signal's own
// variable, choose among grpc, http/protobuf and http/json. If neither is set,
// it is http/protobuf. Options for the protocol that is not chosen are
// ignored.
func WithProtocolFromEnv() Option {
	return func(s *config.Settings) { s.Protocol.GRPC, s.Protocol.FromEnv = grpcwire.Dialer{}, true }
}

func overGRPC(opts []Option) []Option {
	return append(slices.Clip(opts), func(s *config.Settings) { s.Protocol.GRPC = grpcwire.Dialer{} })
}
