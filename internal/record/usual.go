package record

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// usual holds the options for a call that succeeds at once and has no extra
// attributes. They are the same each time, and dear to build.
type usual struct {
	key                usualKey
	call, firstAttempt []trace.SpanStartOption
	success            []metric.AddOption
}

type usualKey struct {
	name        string
	component   telemetry.Component
	maxAttempts int
}

// Calls whose keys collide take turns in a slot, which bounds the cache.
var (
	usuals    [128]atomic.Pointer[usual]
	usualSeed = maphash.MakeSeed()
)

func (c *Call) usual() *usual {
	key := usualKey{c.Source.Name, c.Source.Component, c.MaxAttempts}
	slot := &usuals[(maphash.String(usualSeed, key.name)+uint64(key.maxAttempts))%uint64(len(usuals))]
	u := slot.Load()
	if u == nil || u.key != key {
		plain := Call{Source: &Source{Name: key.name, Component: key.component}, MaxAttempts: key.maxAttempts}
		u = &usual{key, plain.callOptions(time.Time{}), plain.attemptOptions(time.Time{}, 1), []metric.AddOption{plain.Source.labels()}}
		slot.Store(u)
	}
	return u
}
