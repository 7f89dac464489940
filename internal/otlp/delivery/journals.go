package delivery

import (
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast/internal/otlp/journal"
)

// journal returns the settings of the journal that goes with the spool.
func (c *Config) journal(warn func(kind string, err error)) journal.Config {
	s := &c.Store
	return journal.Config{Signal: c.Signal, SpoolDir: s.SpoolDir, SpoolBytes: s.SpoolBytes, Shared: s.Shared, Identity: s.Identity, Disk: s.Disk, Warn: warn}
}

// Journal returns the stream in which a processor keeps its batches, or nil without a spool.
func (p *Pipeline) Journal() *journal.Stream { return p.journals.Stream() }

// KeepCrashOutput has the runtime's crash output recovered as a log record of res, until
// the result is closed. That is nil without a spool. The pipeline must be one of logs.
func (p *Pipeline) KeepCrashOutput(res *resource.Resource) *journal.Stream {
	return p.journals.KeepCrashOutput(res)
}

// HandOverJournaled is HandOver for a batch that the journal holds, until the pipeline
// releases it. Call its BeforeSend first.
func (p *Pipeline) HandOverJournaled(held *journal.Batch) error {
	return p.named(p.journaled.handOver(held))
}
