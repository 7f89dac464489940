// Package record writes the spans and metrics that package telemetry names.
// Every component records through it. It is internal because users may rely on
// those names, but not on how they are recorded.
//
// Recording runs the application's samplers and span processors, so nothing
// here may be called under a lock.
package record

import (
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Source says who is recording, and to which providers.
type Source struct {
	Name      string
	Component telemetry.Component
	// Tracer and Meter are nil for the global providers, which are looked up
	// on each use.
	Tracer trace.Tracer
	Meter  *Meter
	// Attributes go on every span.
	Attributes []attribute.KeyValue
	// Quiet leaves out the spans of calls that succeed at once.
	Quiet bool
}

// NewTracer returns holdfast's tracer from tp, or nil if tp is nil.
func NewTracer(tp trace.TracerProvider) trace.Tracer {
	if tp == nil {
		return nil
	}
	return tp.Tracer(telemetry.ScopeName)
}

var (
	globalTracer cached[trace.TracerProvider, trace.Tracer]
	globalMeter  cached[metric.MeterProvider, *Meter]
)

func (s *Source) tracer() trace.Tracer {
	if s.Tracer != nil {
		return s.Tracer
	}
	return globalTracer.get(otel.GetTracerProvider(), NewTracer)
}

func (s *Source) meter() *Meter {
	if s.Meter != nil {
		return s.Meter
	}
	return globalMeter.get(otel.GetMeterProvider(), NewMeter)
}

// identity returns the attributes that say who is recording, with room for
// extra more.
func (s *Source) identity(extra int) []attribute.KeyValue {
	return append(make([]attribute.KeyValue, 0, 2+extra),
		telemetry.NameKey.String(s.Name),
		telemetry.ComponentKey.String(string(s.Component)))
}

// spanAttributes returns what every span starts with, followed by more.
func (s *Source) spanAttributes(more ...attribute.KeyValue) []attribute.KeyValue {
	return append(append(s.identity(len(s.Attributes)+len(more)), s.Attributes...), more...)
}

// cached remembers what was made from the latest global provider, because
// asking a provider costs a lock and a lookup.
type cached[P comparable, V any] struct {
	latest atomic.Pointer[cacheEntry[P, V]]
}

type cacheEntry[P, V any] struct {
	provider P
	value    V
}

func (c *cached[P, V]) get(provider P, build func(P) V) V {
	if e := c.latest.Load(); e != nil && e.provider == provider {
		return e.value
	}
	value := build(provider)
	if reflect.ValueOf(provider).Comparable() { // or == above would panic
		c.latest.Store(&cacheEntry[P, V]{provider, value})
	}
	return value
}
