package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
)

// answerWait is how long a sender waits for the backend. A near one answers within
// it, which saves writing to the spool; for a far one, senders then stop waiting.
const answerWait = 50 * time.Millisecond

// spoolDisk is nil, for the real one, except in tests.
var spoolDisk spool.Disk

// A backend holds what the tenants' pipelines have in common.
type backend struct {
	options []config.Option
	via     string
	quota   *quota
	monitor *monitor
	roster  *roster
	// warned holds the warnings about settings that were logged. Every pipeline that is
	// opened reads the same variables.
	warned sync.Map
}

func newBackend(s *settings, plan memoryPlan, via string, q *quota, m *monitor) *backend {
	inFlight := delivery.NewFlightLimit(plan.sending)
	common := func(c *config.Settings) {
		c.AnswerWait, c.FlightLimit, c.SpoolOrRefuse = answerWait, inFlight, true
		c.Source.Tracer, c.Source.Meter = record.NewTracer(m.tracers), record.NewMeter(m.meters)
		c.Store.NeverEvict, c.Owner.WholeDirectory = !s.dropOldest, s.ownsSpool
		c.Store.SpoolBytes, c.Store.RejectedBytes = shareOf(q.limit), min(c.Store.RejectedBytes, rejectedShare(q.limit))
		c.Store.Disk = spoolDisk
		for _, url := range s.fallbacks {
			c.FallbackOptions = append(c.FallbackOptions, []config.Option{func(f *config.Settings) { f.Primary.SetEndpointURL(url, &f.Problems) }})
		}
	}
	return &backend{options: []config.Option{target.Option(s.endpoint), common}, via: via, quota: q, monitor: m, roster: &roster{recorder: m.recorder}}
}

func (b *backend) open(id tenantID, dir string, opts ...config.Option) (*tenant, error) {
	pipelines, err := exporter.OpenSet(func(signal *encode.Signal) (*config.Settings, error) { return b.load(signal, id, dir, opts) })
	if err != nil {
		return nil, errors.New(flagNames.Describe(err))
	}
	t := &tenant{id: id, pipelines: pipelines, unwatch: b.watch(id, pipelines)}
	for _, p := range pipelines {
		t.queues = append(t.queues, b.quota.add(p))
	}
	return t, nil
}

// load returns the settings of one of a tenant's pipelines.
func (b *backend) load(signal *encode.Signal, id tenantID, dir string, opts []config.Option) (*config.Settings, error) {
	name := "relay"
	if id != "" {
		name += "[" + id.String() + "]"
	}
	headerFunc := b.headerFunc(id)
	s, warnings, err := config.Load(signal, append(slices.Concat(b.options, opts), func(s *config.Settings) {
		s.Store.SpoolDir, s.Store.Shared = dir, true
		s.Source.Name, s.Primary.HeaderFunc = name, headerFunc
	}))
	for _, warning := range warnings {
		text := flagNames.Describe(warning)
		if _, again := b.warned.LoadOrStore(text, nil); !again {
			b.monitor.log.Warn(text)
		}
	}
	if err != nil {
		return nil, err
	}
	// The headers belong to the data, so the fallbacks get them too.
	for _, d := range s.Destinations() {
		d.HeaderFunc, d.NeedsHeaders = headerFunc, id != ""
	}
	// The command adds a tenant's headers by itself.
	direct := s.Primary
	direct.HeaderFunc = nil
	s.Store.Target = direct.Target(s.Store.Identity.Mark)
	shown := b.roster.exportersOf(id)[slices.Index(encode.Signals, signal)]
	shown.name(s)
	s.Store.Tally = &shown.tally
	// A numbered name would make new series of metrics each time that a tenant is opened.
	for i, a := range s.Source.Attributes {
		if a.Key == semconv.OTelComponentNameKey && id != "" {
			s.Source.Attributes[i] = semconv.OTelComponentName(s.Source.Name)
		}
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
func (b *backend) watch(id tenantID, pipelines exporter.Set) (stop func()) {
	shown := b.roster.exportersOf(id)
	for i, p := range pipelines {
		shown[i].opened(p)
	}
	return func() {
		for _, e := range shown {
			e.closed()
		}
	}
}

// showClosed puts on the page what a closed tenant has in dir, and reports whether there
// was room. Its caller has the disk's lock.
func (b *backend) showClosed(id tenantID, dir string) bool {
	defer b.roster.trim()
	if !b.roster.has(id) {
		if b.roster.full() {
			return false
		}
		for _, signal := range encode.Signals {
			if _, err := b.load(signal, id, dir, nil); err != nil {
				return true // opening the tenant reports it
			}
		}
	}
	for _, e := range b.roster.exportersOf(id) {
		e.look()
	}
	return true
}
