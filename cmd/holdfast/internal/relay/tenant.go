package relay

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/flush"
	"github.com/holdfast/holdfast/internal/times"
	"github.com/holdfast/holdfast/telemetry"
)

// A tenant has pipelines of its own, and so its own spool, requests, pauses and
// breakers.
type tenant struct {
	id        tenantID
	pipelines exporter.Set
	queues    []*queue // for the pipelines
	unwatch   func()

	// These belong to the set of tenants.
	exports  int
	lastUsed time.Time
}

func (t *tenant) export(ctx context.Context, signal *encode.Signal, payload encode.Payload) error {
	return t.queues[slices.Index(encode.Signals, signal)].export(ctx, payload)
}

// progress is how the backend treats a tenant's signals.
type progress struct {
	// refused says that it takes nothing of some signal, and served that it takes another.
	refused, served bool
	// draining says that a signal which is not refused has data waiting that is not deferred.
	draining bool
	// nextTry is when the last of the signals' waits ends, and hintEnds the same of those
	// that the backend asked for.
	nextTry, hintEnds time.Time
}

func (t *tenant) progress() (p progress) {
	for _, pipeline := range t.pipelines {
		s := pipeline.Status()
		refused := s.State == telemetry.StateFailing || s.Items.Delivered == 0 && s.LastError != ""
		p.refused, p.served = p.refused || refused, p.served || !refused && s.Items.Delivered > 0
		p.draining = p.draining || !refused && s.Items.Queued > s.Deferred.Items
		p.nextTry, p.hintEnds = times.Later(p.nextTry, s.NextTry), times.Later(p.hintEnds, pipeline.HintEnds())
	}
	return p
}

// close leaves in the spool what it cannot deliver before ctx ends, and returns how many
// items that is.
func (t *tenant) close(ctx context.Context, log *slog.Logger) (spooled int64, err error) {
	err = t.pipelines.Shutdown(flush.WholeDeadline(ctx))
	t.unwatch()
	for _, q := range t.queues {
		q.leave()
		if s := q.Status(); s.Items != (telemetry.Items{}) {
			spooled += s.Items.Queued
			log.Info("closed", "exporter", s.Name, "delivered", s.Items.Delivered, "spooled", s.Items.Queued,
				"rejected", s.Items.Rejected, "dropped", s.Items.Dropped)
		}
	}
	return spooled, err
}
