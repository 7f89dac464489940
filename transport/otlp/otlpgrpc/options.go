package otlpgrpc

import (
	"errors"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/grpcwire"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/transport/otlp"
)

// Option is [otlp.Option], so that the two packages' options mix.
type Option = otlp.Option

// RetryConfig is [otlp.RetryConfig].
type RetryConfig = otlp.RetryConfig

// WithEndpoint sets the backend's host and port, or any gRPC target, such as
// dns:///collector:4317 or unix:///run/otel.sock. The default is
// localhost:4317.
func WithEndpoint(endpoint string) Option { return impliesGRPC(otlp.WithEndpoint(endpoint)) }

// WithEndpointURL sets the backend's host and port, with TLS if the scheme
// is https.
func WithEndpointURL(u string) Option { return impliesGRPC(otlp.WithEndpointURL(u)) }

// WithInsecure connects without TLS, unless there are TLS settings.
func WithInsecure() Option { return otlp.WithInsecure() }

// WithHeaders sends headers as the metadata of every request.
func WithHeaders(headers map[string]string) Option { return otlp.WithHeaders(headers) }

// WithTimeout is [otlp.WithTimeout].
func WithTimeout(d time.Duration) Option { return otlp.WithTimeout(d) }

// WithMaxRequestSize is [otlp.WithMaxRequestSize].
func WithMaxRequestSize(size int) Option { return otlp.WithMaxRequestSize(size) }

// WithRetry is [otlp.WithRetry].
func WithRetry(rc RetryConfig) Option { return otlp.WithRetry(rc) }

// WithTemporalitySelector is [otlp.WithTemporalitySelector].
func WithTemporalitySelector(selector sdkmetric.TemporalitySelector) Option {
	return otlp.WithTemporalitySelector(selector)
}

// WithAggregationSelector is [otlp.WithAggregationSelector].
func WithAggregationSelector(selector sdkmetric.AggregationSelector) Option {
	return otlp.WithAggregationSelector(selector)
}

// WithCompressor compresses requests with "gzip" or "zstd", or not at all with
// "none" or "". As in the official exporters, any other name is reported to
// the error handler and means none.
func WithCompressor(name string) Option {
	return func(s *config.Settings) {
		s.Primary.Compression = strings.ToLower(setting.Clean(name))
		switch s.Primary.Compression {
		case "gzip", "zstd", "":
		default:
			if s.Primary.Compression != "none" {
				s.Ignore("WithCompressor", errors.New("want one of none, gzip, zstd"))
			}
			s.Primary.Compression = ""
		}
	}
}

// WithTLSCredentials secures the connection with creds, and overrides the
// other TLS settings.
func WithTLSCredentials(creds credentials.TransportCredentials) Option {
	return grpcOnly("WithTLSCredentials", func(o *grpcwire.Dialer) { o.Credentials = creds })
}

// WithReconnectionPeriod sets the least time that gRPC gives an attempt to
// connect. When to reconnect is up to the exporter's policy.
func WithReconnectionPeriod(d time.Duration) Option {
	return grpcOnly("WithReconnectionPeriod", func(o *grpcwire.Dialer) { o.ReconnectionPeriod = d })
}

// WithServiceConfig sets the default gRPC service config.
func WithServiceConfig(serviceConfig string) Option {
	return grpcOnly("WithServiceConfig", func(o *grpcwire.Dialer) { o.ServiceConfig = serviceConfig })
}

// WithDialOption sets dial options, which override those that follow from the
// other settings.
//
// Interceptors, stats handlers and codecs see each message as the unknown fields of
// an *emptypb.Empty. To read one, marshal it and unmarshal it into the OTLP type.
func WithDialOption(opts ...grpc.DialOption) Option {
	return grpcOnly("WithDialOption", func(o *grpcwire.Dialer) { o.Options = opts })
}

// WithGRPCConn sends over conn, which overrides the endpoint, TLS and dial
// settings. The exporter does not close it, but resets its reconnect delay before
// a retry. Its interceptors see messages as those of [WithDialOption] do.
func WithGRPCConn(conn *grpc.ClientConn) Option {
	return grpcOnly("WithGRPCConn", func(o *grpcwire.Dialer) { o.Conn = conn })
}

func grpcOnly(name string, set func(*grpcwire.Dialer)) Option {
	return impliesGRPC(func(s *config.Settings) {
		s.OnlyFor(true, name)
		d, _ := s.Primary.GRPCDialer.(grpcwire.Dialer)
		set(&d)
		s.Primary.GRPCDialer = d
	})
}

// impliesGRPC makes opt choose gRPC where no constructor does, as for a fallback.
func impliesGRPC(opt Option) Option {
	return func(s *config.Settings) {
		opt(s)
		s.Protocol.HasGRPCOption = true
		if s.Primary.IsFallback {
			s.Protocol.GRPC = grpcwire.Dialer{}
		}
	}
}
