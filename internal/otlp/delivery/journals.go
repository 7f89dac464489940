package delivery

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// journal returns the settings of the journal that goes with the spool.
func (c *Config) journal(warn func(kind string, err error)) journal.Config {
	s := &c.Store
	return journal.Config{Signal: c.Signal, SpoolDir: s.SpoolDir, SpoolBytes: s.SpoolBytes, Shared: s.Shared, Identity: s.Identity, Disk: s.Disk, Warn: warn}
}

// journals is a pipeline's part in the journals of its spool: its own stream, and the
// recovery of what other processes left. It is safe for concurrent use.
type journals struct {
	cfg journal.Config

	// opening is used up by the first processor to ask for the stream, or else by close.
	opening sync.Once
	stream  atomic.Pointer[journal.Stream]
	// crash is the latest that was found, or nil. Only one scan at a time sets it.
	crash atomic.Pointer[telemetry.Crash]
}

func (j *journals) enabled() bool { return j.cfg.SpoolDir != "" && j.cfg.Signal != encode.Metrics }

// open returns the stream, or nil if there can be none.
func (j *journals) open() *journal.Stream {
	if j.enabled() {
		j.opening.Do(func() { j.stream.Store(journal.Open(j.cfg)) })
	}
	return j.stream.Load()
}

// flush waits briefly until the journal no longer holds what has been released.
func (j *journals) flush() { j.stream.Load().Flush() }

func (j *journals) close() {
	j.opening.Do(func() {})
	j.stream.Load().Close()
}

// BeforeScan implements store.Depositor.
func (j *journals) BeforeScan(first bool) {
	if !j.enabled() {
		return
	}
	for r, err := range journal.Recover(j.cfg.SpoolDir, j.cfg.Disk) {
		if err != nil {
			j.cfg.Warn("recover", fmt.Errorf("the journal of a process that has ended cannot be recovered yet: %w", err))
			continue
		}
		if r.DamagedBytes > 0 {
			j.cfg.Warn("damaged journal", fmt.Errorf("%d bytes of the journal of a process that has ended are damaged or cut short", r.DamagedBytes))
		}
		if r.Crash != nil && j.concerns(r) {
			r.Crash.Neighbor = !first
			j.found(r.Crash)
		}
	}
}

// concerns reports false for a process that sent this signal only to other backends.
func (j *journals) concerns(r *journal.Remains) bool {
	same := slices.DeleteFunc(slices.Clone(r.Deposits), func(d journal.Deposit) bool { return d.Signal != j.cfg.Signal })
	return len(same) == 0 || slices.ContainsFunc(same, func(d journal.Deposit) bool { return d.IsFor(j.cfg.Identity, j.cfg.Shared) })
}

func (j *journals) found(c *telemetry.Crash) {
	how := "ended without Shutdown"
	if c.Message != "" {
		how = fmt.Sprintf("crashed (%s)", record.Clean(c.Message))
	}
	j.cfg.Warn("crash", fmt.Errorf("a process %s at %s; %d spans, %d unfinished spans and %d log records were recovered from its journal",
		how, c.Time.Format(time.RFC3339), c.Spans, c.UnfinishedSpans, c.LogRecords))
	if last := j.crash.Load(); last == nil || c.Time.After(last.Time) {
		j.crash.Store(c)
	}
}

// lastCrash returns a copy, or nil.
func (j *journals) lastCrash() *telemetry.Crash {
	if c := j.crash.Load(); c != nil {
		return new(*c)
	}
	return nil
}

// Journal returns the stream in which a processor keeps its batches, or nil without a spool.
func (p *Pipeline) Journal() *journal.Stream { return p.journals.open() }

// KeepCrashOutput has the runtime's crash output recovered as a log record of res, until
// the result is closed. That is nil without a spool. The pipeline must be one of logs.
func (p *Pipeline) KeepCrashOutput(res *resource.Resource) *journal.Stream {
	if !p.journals.enabled() {
		return nil
	}
	return journal.OpenCrashOutput(p.journals.cfg, res)
}

// HandOverJournaled is HandOver for a batch that the journal holds, until the pipeline
// releases it. Call its BeforeSend first.
func (p *Pipeline) HandOverJournaled(held *journal.Batch) error {
	return p.named(p.journaled.handOver(held))
}

// Warn reports err to the error handler, unless a warning of that kind was reported lately.
func (p *Pipeline) Warn(kind string, err error) { p.reports.Warn(kind, err) }
