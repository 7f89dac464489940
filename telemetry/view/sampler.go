package view

import (
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Sampler wraps the application's sampler so that a [Recorder] sees every call,
// attempt and transition. A nil inner means the SDK's default sampler.
//
// The application's own spans are sampled as inner alone would sample them.
// For that reason, a call that inner drops and that can have the application's
// spans beneath it is recorded but not exported. The spans of exporters,
// listeners and transitions have no such children, and are always exported.
func Sampler(inner sdktrace.Sampler) sdktrace.Sampler {
	if inner == nil {
		inner = sdktrace.ParentBased(sdktrace.AlwaysSample())
	}
	return sampler{inner}
}

type sampler struct{ inner sdktrace.Sampler }

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result := s.inner.ShouldSample(p)
	if result.Decision == sdktrace.RecordAndSample {
		return result
	}
	component := attributes(p.Attributes).component()
	switch {
	case component == "":
	case component == telemetry.ComponentExporter, component == telemetry.ComponentListener, p.Name == telemetry.TransitionSpan:
		result.Decision = sdktrace.RecordAndSample
	default:
		result.Decision = sdktrace.RecordOnly
	}
	return result
}

func (s sampler) Description() string { return "Holdfast{" + s.inner.Description() + "}" }
