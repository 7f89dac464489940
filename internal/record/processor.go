package record

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// Processor records the metrics that the semantic conventions give a batching
// span or log processor.
type Processor struct {
	processed                      metric.Int64Counter
	ok, queueFull, alreadyShutdown []metric.AddOption
	registration                   metric.Registration
}

var processors atomic.Int64

// NewProcessor creates the instruments for a processor that feeds the exporter
// s with the given kind of item. It observes size until Close.
func NewProcessor(s Source, kind, unit string, capacity int, size func() int) *Processor {
	componentType := "batching_" + kind + "_processor"
	s.Attributes = []attribute.KeyValue{
		semconv.OTelComponentTypeKey.String(componentType),
		semconv.OTelComponentName(fmt.Sprintf("%s/%d", componentType, processors.Add(1)-1)),
	}
	p, err := newProcessor(&s, s.meter().meter, kind, unit, capacity, size)
	if err != nil {
		otel.Handle(err)
		p, _ = newProcessor(&s, noop.Meter{}, kind, unit, capacity, size)
	}
	return p
}

func newProcessor(s *Source, m metric.Meter, kind, unit string, capacity int, size func() int) (*Processor, error) {
	prefix := "otel.sdk.processor." + kind
	processed, err1 := m.Int64Counter(prefix+".processed", metric.WithUnit(unit),
		metric.WithDescription("Items that a processor has passed to its exporter. Dropped ones have error.type."))
	queueSize, err2 := m.Int64ObservableUpDownCounter(prefix+".queue.size", metric.WithUnit(unit),
		metric.WithDescription("Items in a processor's queue."))
	queueCapacity, err3 := m.Int64ObservableUpDownCounter(prefix+".queue.capacity", metric.WithUnit(unit),
		metric.WithDescription("Items that a processor's queue can hold."))
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	labels := func(more ...attribute.KeyValue) metric.MeasurementOption {
		return s.labels(append(more, s.Attributes...)...)
	}
	all := labels()
	p := &Processor{
		processed:       processed,
		ok:              []metric.AddOption{all},
		queueFull:       []metric.AddOption{labels(semconv.ErrorTypeKey.String("queue_full"))},
		alreadyShutdown: []metric.AddOption{labels(semconv.ErrorTypeKey.String("already_shutdown"))},
	}
	start := startAtZero(processed, p.ok[0], p.queueFull[0], p.alreadyShutdown[0])
	var err error
	p.registration, err = m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		start()
		o.ObserveInt64(queueSize, int64(size()), all)
		o.ObserveInt64(queueCapacity, int64(capacity), all)
		return nil
	}, queueSize, queueCapacity)
	return p, err
}

// startAtZero returns a function that makes a counter's series exist, because a
// query for an increase misses the first value of a series. Call it from a
// callback: until a global provider is set, what is added to a counter is lost.
func startAtZero(counter metric.Int64Counter, series ...metric.AddOption) func() {
	return sync.OnceFunc(func() {
		for _, labels := range series {
			counter.Add(context.Background(), 0, labels)
		}
	})
}

// Processed counts items that are being passed to the exporter.
func (p *Processor) Processed(items int) {
	p.processed.Add(context.Background(), int64(items), p.ok...)
}

// QueueFull counts an item that found no room.
func (p *Processor) QueueFull() { p.processed.Add(context.Background(), 1, p.queueFull...) }

// AlreadyShutdown counts an item that came too late.
func (p *Processor) AlreadyShutdown() { p.processed.Add(context.Background(), 1, p.alreadyShutdown...) }

// Close stops observing the queue.
func (p *Processor) Close() {
	if err := p.registration.Unregister(); err != nil {
		otel.Handle(err)
	}
}
