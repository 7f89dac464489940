package journal

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// A Client is one exporter's use of the journals of its spool, if it has one: its own stream,
// and the recovery of what other processes left. It is safe for concurrent use.
type Client struct {
	cfg Config

	// opening is used up by the first processor to ask for the stream, or else by Close.
	opening sync.Once
	stream  atomic.Pointer[Stream]
	// crash is set by only one scan at a time.
	crash atomic.Pointer[telemetry.Crash]
}

// NewClient returns a client that has no stream yet.
func NewClient(cfg Config) *Client { return &Client{cfg: cfg} }

func (c *Client) enabled() bool { return c.cfg.SpoolDir != "" && c.cfg.Signal != encode.Metrics }

// Stream returns the exporter's stream, or nil if there can be none.
func (c *Client) Stream() *Stream {
	if c.enabled() {
		c.opening.Do(func() { c.stream.Store(Open(c.cfg)) })
	}
	return c.stream.Load()
}

// KeepCrashOutput is OpenCrashOutput, but returns nil without a spool.
func (c *Client) KeepCrashOutput(res *resource.Resource) *Stream {
	if !c.enabled() {
		return nil
	}
	return OpenCrashOutput(c.cfg, res)
}

// Flush waits briefly until the journal no longer holds what has been released.
func (c *Client) Flush() { c.stream.Load().Flush() }

// Close closes the stream, and keeps one from being opened later.
func (c *Client) Close() {
	c.opening.Do(func() {})
	c.stream.Load().Close()
}

// BeforeScan implements store.Depositor.
func (c *Client) BeforeScan(first bool) {
	if !c.enabled() {
		return
	}
	for r, err := range Recover(c.cfg.SpoolDir, c.cfg.Disk) {
		if err != nil {
			c.cfg.Warn("recover", fmt.Errorf("the journal of a process that has ended cannot be recovered yet: %w", err))
			continue
		}
		if r.DamagedBytes > 0 {
			c.cfg.Warn("damaged journal", fmt.Errorf("%d bytes of the journal of a process that has ended are damaged or cut short", r.DamagedBytes))
		}
		if r.Crash != nil && c.concerns(r) {
			r.Crash.Neighbor = !first
			c.found(r.Crash)
		}
	}
}

// concerns reports false for a process that sent this signal only to other backends.
func (c *Client) concerns(r *Remains) bool {
	same := slices.DeleteFunc(slices.Clone(r.Deposits), func(d Deposit) bool { return d.Signal != c.cfg.Signal })
	return len(same) == 0 || slices.ContainsFunc(same, func(d Deposit) bool { return d.IsFor(c.cfg.Identity, c.cfg.Shared) })
}

func (c *Client) found(crash *telemetry.Crash) {
	how := "ended without Shutdown"
	if crash.Message != "" {
		how = fmt.Sprintf("crashed (%s)", record.Clean(crash.Message))
	}
	c.cfg.Warn("crash", fmt.Errorf("a process %s at %s; %d spans, %d unfinished spans and %d log records were recovered from its journal",
		how, crash.Time.Format(time.RFC3339), crash.Spans, crash.UnfinishedSpans, crash.LogRecords))
	if last := c.crash.Load(); last == nil || crash.Time.After(last.Time) {
		c.crash.Store(crash)
	}
}

// LastCrash returns a copy of the latest that was found, or nil.
func (c *Client) LastCrash() *telemetry.Crash {
	if crash := c.crash.Load(); crash != nil {
		return new(*crash)
	}
	return nil
}
