// Package sampling has the samplers that let a recorder see all of holdfast's spans,
// whichever of them the application exports.
package sampling

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// These variables choose the sampler.
const (
	NameVariable  = "OTEL_TRACES_SAMPLER"
	RatioVariable = "OTEL_TRACES_SAMPLER_ARG"
)

// FromEnv returns the sampler that the variables name. The SDK reads them too, but
// offers no way to wrap the result. If one is bad, the error is a setting.Error and
// the sampler has that variable's default.
func FromEnv() (sampler sdktrace.Sampler, err error) {
	name := cmp.Or(strings.ToLower(setting.Getenv(NameVariable)), "parentbased_always_on")
	root, parentBased := strings.CutPrefix(name, "parentbased_")
	switch root {
	case "always_on":
		sampler = sdktrace.AlwaysSample()
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		sampler, err = ratioFromEnv()
	default:
		sampler, parentBased = sdktrace.AlwaysSample(), true
		err = setting.Invalid(NameVariable, errors.New("want always_on, always_off or traceidratio, with or without parentbased_ before it"))
	}
	if parentBased {
		sampler = sdktrace.ParentBased(sampler)
	}
	return sampler, err
}

func ratioFromEnv() (sdktrace.Sampler, error) {
	ratio, err := strconv.ParseFloat(cmp.Or(setting.Getenv(RatioVariable), "1"), 64)
	if err == nil && 0 <= ratio && ratio <= 1 {
		return sdktrace.TraceIDRatioBased(ratio), nil
	}
	return sdktrace.TraceIDRatioBased(1), setting.Invalid(RatioVariable, errors.New("want a number from 0 to 1, such as 0.25"))
}

// Recording returns a sampler that samples exactly what inner does, and records those
// of holdfast's spans that inner drops.
func Recording(inner sdktrace.Sampler) sdktrace.Sampler { return recording{inner} }

type recording struct{ inner sdktrace.Sampler }

func (r recording) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result := r.inner.ShouldSample(p)
	if result.Decision == sdktrace.Drop && slices.ContainsFunc(p.Attributes, isComponent) {
		result.Decision = sdktrace.RecordOnly
	}
	return result
}

func (r recording) Description() string { return "Holdfast{" + r.inner.Description() + "}" }

func isComponent(kv attribute.KeyValue) bool { return kv.Key == telemetry.ComponentKey }
