package delivery

import (
	"fmt"
	"slices"
	"sync"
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

	mu sync.Mutex
	// stream is nil until a processor asks for it.
	stream *journal.Stream
	closed bool
	// crash is the latest that was found, or nil.
	crash *telemetry.Crash
}

func (j *journals) enabled() bool { return j.cfg.SpoolDir != "" && j.cfg.Signal != encode.Metrics }

// open returns the stream, or nil if there can be none.
func (j *journals) open() *journal.Stream {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stream == nil && j.enabled() && !j.closed {
		j.stream = journal.Open(j.cfg)
	}
	return j.stream
}

// flush waits briefly until the journal no longer holds what has been released.
func (j *journals) flush() {
	j.mu.Lock()
	stream := j.stream
	j.mu.Unlock()
	stream.Flush()
}

func (j *journals) close() {
	j.mu.Lock()
	stream := j.stream
	j.closed = true
	j.mu.Unlock()
	stream.Close()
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
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.crash == nil || c.Time.After(j.crash.Time) {
		j.crash = c
	}
}

// lastCrash returns a copy, or nil.
func (j *journals) lastCrash() *telemetry.Crash {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.crash == nil {
		return nil
	}
	return new(*j.crash)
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
