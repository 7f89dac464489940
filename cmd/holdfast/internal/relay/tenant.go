package relay

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

// answerWait is how long a sender waits for the backend. A near one answers within
// it, which saves writing to the spool; for a far one, senders then stop waiting.
const answerWait = 50 * time.Millisecond

// A backend holds what the tenants' forwarders have in common.
type backend struct {
	options []otlp.Option
	via     string
	monitor *monitor
	past    pastLosses
}

func newBackend(s *settings, plan memoryPlan, via string, m *monitor) *backend {
	inFlight := delivery.NewFlightLimit(plan.sending)
	options := []otlp.Option{
		otlpgrpc.WithProtocolFromEnv(), otlp.WithEndpointURL(s.endpoint), otlp.WithAnswerWait(answerWait),
		otlp.WithTracerProvider(m.tracers), otlp.WithMeterProvider(m.meters),
		func(c *config.Settings) {
			c.FlightLimit, c.SpoolOrRefuse = inFlight, true
			c.Store.NeverEvict, c.Store.AnyOwner = !s.dropOldest, s.ownsSpool
		},
	}
	if s.spoolMiB > 0 {
		options = append(options, otlp.WithSpoolBytes(min(s.spoolMiB, 1<<40)<<20))
	}
	for _, fallback := range s.fallbacks {
		options = append(options, otlp.WithFallback(otlp.WithEndpointURL(fallback)))
	}
	return &backend{options: options, via: via, monitor: m}
}

// A tenant has a forwarder of its own, and so its own spool, requests, pauses and
// breakers.
type tenant struct {
	id        tenantID
	forwarder *otlp.Forwarder
	pipelines map[*encode.Signal]*delivery.Pipeline
	unwatch   func()

	// These belong to the set of tenants.
	exports  int
	lastUsed time.Time
}

func (b *backend) open(id tenantID, dir string) (*tenant, error) {
	t, name := &tenant{id: id, pipelines: map[*encode.Signal]*delivery.Pipeline{}}, "relay"
	if id != "" {
		name += "[" + id.String() + "]"
	}
	headers, _ := id.headers() // only valid IDs are opened
	headers["via"] = b.via
	own := []otlp.Option{otlp.WithSharedSpool(dir), otlp.WithName(name), func(c *config.Settings) {
		c.HeaderFunc = func(context.Context) (map[string]string, error) { return headers, nil }
		c.FallbacksShareHeaderFunc, c.HasTenant = true, id != ""
		c.Opened = func(p *delivery.Pipeline) { t.pipelines[p.Signal()] = p }
	}}
	var err error
	if t.forwarder, err = otlp.NewForwarder(context.Background(), append(own, b.options...)...); err != nil {
		return nil, errors.New(inOperatorsWords.Replace(err.Error()))
	}
	t.unwatch = b.watch(t)
	return t, nil
}

// watch puts a tenant's exporters on the page, until stop is called.
func (b *backend) watch(t *tenant) (stop func()) {
	var reporters []telemetry.Reporter
	for _, signal := range receive.Signals {
		reporters = append(reporters, b.past.reporterOf(t.pipelines[signal]))
	}
	unwatch := b.monitor.recorder.Watch(reporters...)
	return func() {
		unwatch()
		for _, reporter := range reporters {
			b.past.remember(reporter.Status())
		}
	}
}

func (t *tenant) queued() int64 {
	stats := t.forwarder.Stats()
	return stats.Traces.Queued + stats.Metrics.Queued + stats.Logs.Queued
}

// close leaves in the spool what it cannot deliver before ctx ends.
func (t *tenant) close(ctx context.Context, log *slog.Logger) error {
	err := t.forwarder.Shutdown(ctx)
	t.unwatch()
	for _, reporter := range t.forwarder.Reporters() {
		if s := reporter.Status(); s.Items != (otlp.Stats{}) {
			log.Info("closed", "exporter", s.Name, "delivered", s.Items.Delivered, "spooled", s.Items.Queued,
				"rejected", s.Items.Rejected, "dropped", s.Items.Dropped)
		}
	}
	return err
}
