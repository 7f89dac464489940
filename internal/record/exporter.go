package record

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const storageKey = attribute.Key("holdfast.queue.storage")

// ownLossTypes are the values of error.type that holdfast itself gives a loss.
// The others are a backend's answers, and cannot be known in advance.
var ownLossTypes = []string{"rejected", "queue_full", "expired", "too_large", "encoding", "unreadable", "shutdown", "stranded"}

// Backlog is what an exporter holds.
type Backlog struct {
	Items                  int64
	MemoryBytes, DiskBytes int64
	// The limit of the disk is zero without a spool.
	MemoryLimit, DiskLimit int64
	// Oldest is when the oldest batch that waits was taken, or zero.
	Oldest time.Time
	// Stranded is the items in its spool that no running process may send.
	Stranded int64
	// Deferred is the items that the backend refuses while it takes others, and
	// RefusesAll says that it takes none.
	Deferred   int64
	RefusesAll bool
	// These are the backend's limits on a request, or zero.
	MaxRequestItems, MaxRequestBytes int
}

// age is never negative, though a spool may come from a clock that was ahead.
func (b Backlog) age() time.Duration {
	if b.Oldest.IsZero() {
		return 0
	}
	return max(time.Since(b.Oldest), 0)
}

// Exporter records the metrics that only exporters have.
type Exporter struct {
	source       *Source
	exported     metric.Int64Counter
	lost         metric.Int64Counter
	resent       metric.Int64Counter
	duration     metric.Float64Histogram
	registration metric.Registration
}

// NewExporter creates the instruments for an exporter of the given kind of
// item, as the semantic conventions name it. It observes backlog until Close.
func NewExporter(s *Source, kind, unit string, backlog func() Backlog) *Exporter {
	e, err := newExporter(s, s.meter().meter, kind, unit, backlog)
	if err != nil {
		otel.Handle(err)
		e, _ = newExporter(s, noop.Meter{}, kind, unit, backlog)
	}
	return e
}

func newExporter(s *Source, m metric.Meter, kind, unit string, backlog func() Backlog) (*Exporter, error) {
	exported, err1 := m.Int64Counter("otel.sdk.exporter."+kind+".exported", metric.WithUnit(unit),
		metric.WithDescription("Items whose export has ended. Lost ones have error.type."))
	duration, err2 := m.Float64Histogram("otel.sdk.exporter.operation.duration", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Time from the start of a batch's first attempt to the end of its last."))
	inflight, err3 := m.Int64ObservableUpDownCounter("otel.sdk.exporter."+kind+".inflight", metric.WithUnit(unit),
		metric.WithDescription("Items taken whose export has not ended."))
	size, err4 := m.Int64ObservableUpDownCounter("holdfast.queue.size", metric.WithUnit("By"),
		metric.WithDescription("Bytes that count toward the limit of an exporter's queue."))
	resent, err5 := m.Int64Counter("holdfast.export.resent", metric.WithUnit("{item}"),
		metric.WithDescription("Items sent again after an answer was lost, which may be duplicates."))
	lost, err6 := m.Int64Counter("holdfast.export.lost", metric.WithUnit("{item}"),
		metric.WithDescription("Items that were rejected or dropped, for any reason."))
	capacity, err7 := m.Int64ObservableUpDownCounter("holdfast.queue.capacity", metric.WithUnit("By"),
		metric.WithDescription("The limit of an exporter's queue."))
	age, err8 := m.Float64ObservableGauge("holdfast.queue.oldest_age", metric.WithUnit("s"),
		metric.WithDescription("How long the oldest item in an exporter's queue has waited, or zero."))
	stranded, err13 := m.Int64ObservableGauge("holdfast.spool.stranded", metric.WithUnit("{item}"),
		metric.WithDescription("Items in an exporter's spool that no running process may send."))
	deferred, err9 := m.Int64ObservableUpDownCounter("holdfast.queue.deferred", metric.WithUnit("{item}"),
		metric.WithDescription("Queued items that the backend refuses while it takes other data."))
	refusesAll, err10 := m.Int64ObservableGauge("holdfast.backend.refuses_all",
		metric.WithDescription("1 while the backend refuses everything, a canary included, and otherwise 0."))
	maxItems, err11 := m.Int64ObservableGauge("holdfast.backend.max_request_items", metric.WithUnit("{item}"),
		metric.WithDescription("The most items in a request, while the backend refuses larger ones."))
	maxBytes, err12 := m.Int64ObservableGauge("holdfast.backend.max_request_size", metric.WithUnit("By"),
		metric.WithDescription("The most bytes in a request, while the backend refuses larger ones."))
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9, err10, err11, err12, err13); err != nil {
		return nil, err
	}
	e := &Exporter{source: s, exported: exported, lost: lost, resent: resent, duration: duration}
	all, memory, disk := e.labels(), e.labels(storageKey.String("memory")), e.labels(storageKey.String("disk"))
	outcomes := []metric.AddOption{all}
	for _, errorType := range ownLossTypes {
		outcomes = append(outcomes, e.labels(semconv.ErrorTypeKey.String(errorType)))
	}
	startExported, startLost, startResent := startAtZero(exported, outcomes...), startAtZero(lost, all), startAtZero(resent, all)
	var err error
	e.registration, err = m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		startExported()
		startLost()
		startResent()
		b := backlog()
		o.ObserveInt64(inflight, b.Items, all)
		o.ObserveInt64(size, b.MemoryBytes, memory)
		o.ObserveInt64(size, b.DiskBytes, disk)
		o.ObserveInt64(capacity, b.MemoryLimit, memory)
		o.ObserveInt64(capacity, b.DiskLimit, disk)
		o.ObserveFloat64(age, b.age().Seconds(), all)
		o.ObserveInt64(stranded, b.Stranded, all)
		o.ObserveInt64(deferred, b.Deferred, all)
		var refusing int64
		if b.RefusesAll {
			refusing = 1
		}
		o.ObserveInt64(refusesAll, refusing, all)
		if b.MaxRequestItems > 0 {
			o.ObserveInt64(maxItems, int64(b.MaxRequestItems), all)
			o.ObserveInt64(maxBytes, int64(b.MaxRequestBytes), all)
		}
		return nil
	}, inflight, size, capacity, age, stranded, deferred, refusesAll, maxItems, maxBytes)
	return e, err
}

// Exported counts items whose export has ended. The errorType is "" for those
// that were delivered.
func (e *Exporter) Exported(items int64, errorType string) {
	ctx := context.Background()
	if errorType != "" {
		e.exported.Add(ctx, items, e.labels(semconv.ErrorTypeKey.String(errorType)))
		e.lost.Add(ctx, items, e.labels())
	} else if e.exported.Enabled(ctx) {
		e.exported.Add(ctx, items, e.labels())
	}
}

// Resent counts items that were sent again after an answer was lost.
func (e *Exporter) Resent(items int64) { e.resent.Add(context.Background(), items, e.labels()) }

// An Operation is the export of one batch, with all of its attempts.
type Operation struct {
	Began, Ended time.Time
	// Err is nil if all of the batch was delivered.
	Err error
	// Attempt holds the attributes of the last attempt, and Destination those of
	// where it went, which replace the exporter's.
	Attempt, Destination []attribute.KeyValue
}

// Operation records how long an export took.
func (e *Exporter) Operation(op Operation) {
	ctx := context.Background()
	if !e.duration.Enabled(ctx) {
		return
	}
	more := slices.Clip(op.Destination)
	for _, attr := range op.Attempt {
		if attr.Key == semconv.HTTPResponseStatusCodeKey || attr.Key == semconv.RPCStatusCodeKey {
			more = append(more, attr)
		}
	}
	if op.Err != nil {
		more = append(more, errorType(op.Err))
	}
	e.duration.Record(ctx, op.Ended.Sub(op.Began).Seconds(), e.labels(more...))
}

// Close stops observing the backlog.
func (e *Exporter) Close() {
	if err := e.registration.Unregister(); err != nil {
		otel.Handle(err)
	}
}

func (e *Exporter) labels(more ...attribute.KeyValue) metric.MeasurementOption {
	return e.source.labels(slices.Concat(e.source.Attributes, more)...)
}
