package relay

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// answerWait is how long a sender waits for the backend. A near one answers within
// it, which saves writing to the spool; for a far one, senders then stop waiting.
const answerWait = 50 * time.Millisecond

// A backend holds what the tenants' pipelines have in common.
type backend struct {
	options []config.Option
	via     string
	monitor *monitor
	past    pastLosses
}

func newBackend(s *settings, plan memoryPlan, via string, m *monitor) *backend {
	inFlight := delivery.NewFlightLimit(plan.sending)
	common := func(c *config.Settings) {
		c.AnswerWait, c.FlightLimit, c.SpoolOrRefuse = answerWait, inFlight, true
		c.Source.Tracer, c.Source.Meter = record.NewTracer(m.tracers), record.NewMeter(m.meters)
		c.Store.NeverEvict, c.Owner.WholeDirectory = !s.dropOldest, s.ownsSpool
		if s.spoolMiB > 0 {
			c.Store.SpoolBytes = min(s.spoolMiB, 1<<40) << 20
		}
		for _, url := range s.fallbacks {
			c.FallbackOptions = append(c.FallbackOptions, []config.Option{func(f *config.Settings) { f.Primary.SetEndpointURL(url, &f.Problems) }})
		}
	}
	return &backend{options: []config.Option{target.Option(s.endpoint), common}, via: via, monitor: m}
}

// A tenant has pipelines of its own, and so its own spool, requests, pauses and
// breakers.
type tenant struct {
	id        tenantID
	pipelines exporter.Set
	unwatch   func()

	// These belong to the set of tenants.
	exports  int
	lastUsed time.Time
}

func (b *backend) open(id tenantID, dir string) (*tenant, error) {
	pipelines, err := exporter.OpenSet(func(signal *encode.Signal) (*config.Settings, error) { return b.load(signal, id, dir) })
	if err != nil {
		return nil, errors.New(flagNames.Describe(err))
	}
	return &tenant{id: id, pipelines: pipelines, unwatch: b.watch(pipelines)}, nil
}

// load returns the settings of one of a tenant's pipelines.
func (b *backend) load(signal *encode.Signal, id tenantID, dir string) (*config.Settings, error) {
	name := "relay"
	if id != "" {
		name += "[" + id.String() + "]"
	}
	headerFunc := b.headerFunc(id)
	s, err := exporter.Load(signal, append(slices.Clip(b.options), func(s *config.Settings) {
		s.SetSpool(dir, true, &s.Problems)
		s.Source.Name, s.Primary.HeaderFunc = name, headerFunc
	}))
	if err != nil {
		return nil, err
	}
	// The headers belong to the data, so the fallbacks get them too.
	for _, d := range s.Destinations() {
		d.HeaderFunc, d.NeedsHeaders = headerFunc, id != ""
	}
	return s, nil
}

// headerFunc returns the tenant's headers and Via. As a function they stay out of the
// spool's owner, which Via would change in each run.
func (b *backend) headerFunc(id tenantID) func(context.Context) (map[string]string, error) {
	headers, _ := id.headers() // only valid IDs are opened
	headers["via"] = b.via
	return func(context.Context) (map[string]string, error) { return headers, nil }
}

// watch puts a tenant's pipelines on the page, until stop is called.
func (b *backend) watch(pipelines exporter.Set) (stop func()) {
	var reporters []telemetry.Reporter
	for _, p := range pipelines {
		reporters = append(reporters, b.past.reporterOf(p))
	}
	unwatch := b.monitor.recorder.Watch(reporters...)
	return func() {
		unwatch()
		for _, reporter := range reporters {
			b.past.remember(reporter.Status())
		}
	}
}

func (t *tenant) queued() (items int64) {
	for _, p := range t.pipelines {
		items += p.Stats().Queued
	}
	return items
}

// close leaves in the spool what it cannot deliver before ctx ends.
func (t *tenant) close(ctx context.Context, log *slog.Logger) error {
	err := t.pipelines.Shutdown(ctx)
	t.unwatch()
	for _, p := range t.pipelines {
		if s := p.Status(); s.Items != (telemetry.Items{}) {
			log.Info("closed", "exporter", s.Name, "delivered", s.Items.Delivered, "spooled", s.Items.Queued,
				"rejected", s.Items.Rejected, "dropped", s.Items.Dropped)
		}
	}
	return err
}
