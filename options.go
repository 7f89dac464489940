package holdfast

import (
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
)

// An Option configures [Start]. Options override variables. Those that take a list add
// to what earlier ones gave.
type Option func(*options)

type options struct {
	exporter  []otlp.Option
	resources []*resource.Resource
	sampler   sdktrace.Sampler
	tracers   []sdktrace.TracerProviderOption
	meters    []sdkmetric.Option
	loggers   []sdklog.LoggerProviderOption

	noCrashOutput bool
}

// WithExporterOptions passes options of packages otlp and otlpgrpc to all three
// exporters. A path in them is a prefix, to which /v1/traces and the like are added.
// The signal is likewise added to the name given with [otlp.WithName].
//
// Unless OTEL_EXPORTER_OTLP_PROTOCOL is set, an endpoint from package otlpgrpc or an
// option for gRPC only means gRPC. An option for the other protocol is reported.
func WithExporterOptions(opts ...otlp.Option) Option {
	return func(o *options) { o.exporter = append(o.exporter, opts...) }
}

// WithResource adds the attributes of res to the SDK's defaults and to those of
// OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES. Its schema URL may be of any version.
func WithResource(res *resource.Resource) Option {
	return func(o *options) { o.resources = append(o.resources, res) }
}

// WithSampler takes the place of OTEL_TRACES_SAMPLER. The page still sees the retries
// that the sampler drops, which it does not with the SDK's option of this name.
func WithSampler(sampler sdktrace.Sampler) Option {
	return func(o *options) { o.sampler = sampler }
}

// WithTracerProviderOptions passes further options, such as processors and limits, to
// the tracer provider. For a resource or a sampler, use [WithResource] and [WithSampler].
func WithTracerProviderOptions(opts ...sdktrace.TracerProviderOption) Option {
	return func(o *options) { o.tracers = append(o.tracers, opts...) }
}

// WithMeterProviderOptions passes further options, such as views and readers, to the
// meter provider.
func WithMeterProviderOptions(opts ...sdkmetric.Option) Option {
	return func(o *options) { o.meters = append(o.meters, opts...) }
}

// WithLoggerProviderOptions passes further options to the logger provider. Processors
// given here run before those that export, and so can change a record.
func WithLoggerProviderOptions(opts ...sdklog.LoggerProviderOption) Option {
	return func(o *options) { o.loggers = append(o.loggers, opts...) }
}

// WithoutCrashOutput keeps [Start] from calling [runtime/debug.SetCrashOutput], which it
// does if logs have a spool. Use it if the program sets that output itself, since a process
// has only one, or if the text of a panic must not reach the backend.
func WithoutCrashOutput() Option {
	return func(o *options) { o.noCrashOutput = true }
}
