package view

import (
	"fmt"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/sampling"
	"github.com/holdfast/holdfast/telemetry"
)

// Sampler wraps the application's sampler so that a [Recorder] sees every call,
// attempt and transition. A nil inner means the sampler that the SDK would use: that
// of OTEL_TRACES_SAMPLER, or else its default.
//
// The application's own spans are sampled as inner alone would sample them.
// For that reason, a call that inner drops and that can have the application's
// spans beneath it is recorded but not exported. The spans of exporters,
// listeners and transitions have no such children, and are always sampled.
func Sampler(inner sdktrace.Sampler) sdktrace.Sampler {
	if inner == nil {
		var err error
		if inner, err = sampling.FromEnv(); err != nil {
			otel.Handle(fmt.Errorf("holdfast: %w", err))
		}
	}
	return sampler{sampling.Recording(inner)}
}

type sampler struct{ sdktrace.Sampler }

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result := s.Sampler.ShouldSample(p)
	if result.Decision != sdktrace.RecordOnly {
		return result
	}
	switch component := attributes(p.Attributes).component(); {
	case component == "":
	case component == telemetry.ComponentExporter, component == telemetry.ComponentListener, p.Name == telemetry.TransitionSpan:
		result.Decision = sdktrace.RecordAndSample
	}
	return result
}
