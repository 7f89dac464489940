package otlp

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
)

// The errors that exporters return and report match these with errors.Is.
var (
	// ErrRejected means that the backend refused items for good.
	ErrRejected = ledger.ErrRejected
	// ErrDropped means that the exporter gave items up.
	ErrDropped = ledger.ErrDropped
	// ErrQueued means that items are still queued, and will be sent again:
	// ForceFlush stopped before they were delivered, or their export call got a
	// refusal that is not yet known to be their fault. Do not export them again.
	ErrQueued = delivery.ErrQueued
	// ErrNotSpooled means that a batch could not be written to the spool. It
	// is queued in memory, so do not export it again.
	ErrNotSpooled = delivery.ErrNotSpooled
	// ErrSpoolLocked means that another exporter or process has the spool.
	ErrSpoolLocked = spool.ErrLocked
	// ErrShutdown means that the exporter has been shut down.
	ErrShutdown = delivery.ErrShutdown
)

// LossError is in the chain of every error that tells of lost items, whether it
// is returned or reported. Find it with errors.As. It matches [ErrRejected],
// [ErrDropped] or both, and has two fields:
//
//	Items  int64  // how many spans, data points or log records were lost
//	Reason string // the error.type of the metrics, such as "400" or "queue_full"
//
// A report adds up the losses since the one before, and gives the latest reason.
type LossError = ledger.LossError

// Stats are an exporter's counts: Delivered, Rejected, Dropped and Queued add
// up to the items it has taken, those found in its spool included.
type Stats = telemetry.Items

// baseExporter is what the three signals' exporters share.
type baseExporter struct {
	pipeline *delivery.Pipeline
}

// alsoShutdown makes an error that matches ErrShutdown match the SDK's own.
func alsoShutdown(err, sdkErr error) error {
	if errors.Is(err, ErrShutdown) {
		return fmt.Errorf("%w (%w)", err, sdkErr)
	}
	return err
}

// ForceFlush sends what is queued now. It stops when ctx ends or when it makes no
// progress (see [WithFlushPatience]), and keeps what remains. It skips every wait
// except a Retry-After, and returns at once if that outlasts the deadline of ctx or,
// without one, its patience. The error counts what remains, and what was lost meanwhile.
func (e baseExporter) ForceFlush(ctx context.Context) error { return e.pipeline.Flush(ctx, nil) }

// Shutdown flushes as ForceFlush does, and leaves no goroutine or connection. It leaves
// the last tenth of the time of ctx to whatever is shut down next. What remains stays in
// the spool, which is reported and is no error. Without a spool it is dropped, which is
// counted in the error and reported to the error handler. Later calls return nil.
//
// If the program's span processor, error handler, metric callback or HTTP client is
// stuck, Shutdown gives each a second more, and returns without it.
func (e baseExporter) Shutdown(ctx context.Context) error { return e.pipeline.Shutdown(ctx, nil) }

// Stats returns the exporter's counts.
func (e baseExporter) Stats() Stats { return e.pipeline.Stats() }

// Status returns the exporter's state, queue, forecast and losses. It implements
// [telemetry.Reporter].
func (e baseExporter) Status() telemetry.Status { return e.pipeline.Status() }

// History returns the last hour of the exporter's counts, in steps of 10 s. It
// implements [telemetry.HistoryReporter].
func (e baseExporter) History() telemetry.History { return e.pipeline.History() }
