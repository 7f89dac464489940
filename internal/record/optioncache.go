package record

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// cachedOptions holds the span and metric options of a call that succeeds at
// its first attempt and has no extra attributes.
//
// resilience.Attempt is a function, with no object in which to keep them
// between calls. Building the span options each time costs six allocations, and
// about triples the time of a successful Attempt when no SDK is installed.
type cachedOptions struct {
	key                optionsKey
	call, firstAttempt []trace.SpanStartOption
	success            []metric.AddOption
}

// optionsKey is everything that the options depend on.
type optionsKey struct {
	name        string
	component   telemetry.Component
	maxAttempts int
}

// optionCache is a fixed table, so that it stays small however many names a
// program uses. An entry replaces any other whose key has the same slot.
var (
	optionCache     [128]atomic.Pointer[cachedOptions]
	optionCacheSeed = maphash.MakeSeed()
)

func (c *Call) cachedOptions() *cachedOptions {
	key := optionsKey{c.Source.Name, c.Source.Component, c.MaxAttempts}
	slot := &optionCache[(maphash.String(optionCacheSeed, key.name)+uint64(key.maxAttempts))%uint64(len(optionCache))]
	opts := slot.Load()
	if opts == nil || opts.key != key {
		plain := Call{Source: &Source{Name: key.name, Component: key.component}, MaxAttempts: key.maxAttempts}
		opts = &cachedOptions{
			key:          key,
			call:         plain.callOptions(time.Time{}),
			firstAttempt: plain.attemptOptions(time.Time{}, 1),
			success:      []metric.AddOption{plain.Source.labels()},
		}
		slot.Store(opts)
	}
	return opts
}
