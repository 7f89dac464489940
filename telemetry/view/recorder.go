package view

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultMaxBytes = 4 << 20
	leastMaxBytes   = 64 << 10
)

// Recorder is a span processor that keeps holdfast's recent spans in bounded
// memory, and ignores all others. It is safe for concurrent use and starts no
// goroutine. Make one with [NewRecorder].
type Recorder struct {
	wording *wording

	mu      sync.Mutex
	store   *store
	watches []*watch
}

var _ sdktrace.SpanProcessor = (*Recorder)(nil)

// watch is one call of Watch.
type watch struct{ reporters []telemetry.Reporter }

// An Option configures [NewRecorder].
type Option func(*settings)

type settings struct {
	maxBytes int
	wording  *wording
}

// WithMaxBytes bounds the memory of the spans that are kept. Successes, calls
// that met a failure, and transitions each have their own share of it. Zero or
// less means the default of 4 MiB, and the least is 64 KiB.
func WithMaxBytes(n int) Option {
	return func(s *settings) {
		if n > 0 {
			s.maxBytes = max(n, leastMaxBytes)
		}
	}
}

// NewRecorder returns an empty Recorder, to be given to
// [sdktrace.WithSpanProcessor].
func NewRecorder(opts ...Option) *Recorder {
	s := settings{maxBytes: defaultMaxBytes}
	for _, opt := range opts {
		opt(&s)
	}
	return &Recorder{wording: s.wording, store: newStore(s.maxBytes, instant(time.Now()))}
}

// Watch shows the present state of exporters, listeners, breakers and bulkheads,
// until stop is called. The recorder holds on to them until then.
func (r *Recorder) Watch(reporters ...telemetry.Reporter) (stop func()) {
	w := &watch{slices.Clone(reporters)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watches = append(r.watches, w)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watches = slices.DeleteFunc(r.watches, func(other *watch) bool { return other == w })
		w.reporters = nil
	}
}

// statuses asks each watched reporter once, however often it was given.
func (r *Recorder) statuses(withHistory bool) []status {
	var reporters []telemetry.Reporter
	r.mu.Lock()
	for _, w := range r.watches {
		reporters = append(reporters, w.reporters...)
	}
	r.mu.Unlock()

	statuses := make([]status, 0, len(reporters))
	asked := make(map[telemetry.Reporter]bool)
	for _, reporter := range reporters {
		v := reflect.ValueOf(reporter)
		if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			continue // an optional component that was never made
		}
		if v.Comparable() {
			if asked[reporter] {
				continue
			}
			asked[reporter] = true
		}
		s := newStatus(new(reporter.Status()), r.wording, instant(time.Now()))
		if past, ok := reporter.(telemetry.HistoryReporter); ok && withHistory {
			s.History = newHistory(past.History(), instant(time.Now()))
		}
		statuses = append(statuses, s)
	}
	return statuses
}

// OnStart implements [sdktrace.SpanProcessor].
func (r *Recorder) OnStart(_ context.Context, s sdktrace.ReadWriteSpan) { r.record(s, false) }

// OnEnd implements [sdktrace.SpanProcessor].
func (r *Recorder) OnEnd(s sdktrace.ReadOnlySpan) { r.record(s, true) }

func (r *Recorder) record(s sdktrace.ReadOnlySpan, ended bool) {
	if s.InstrumentationScope().Name != telemetry.ScopeName {
		return
	}
	o, ok := observe(s, ended, r.wording)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store.add(&o)
}

// ForceFlush does nothing, as there is nothing to send.
func (r *Recorder) ForceFlush(context.Context) error { return nil }

// Shutdown does nothing, so that the last spans of other processors still
// arrive and both views can be read afterwards.
func (r *Recorder) Shutdown(context.Context) error { return nil }
