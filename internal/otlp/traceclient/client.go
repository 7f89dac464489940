// Package traceclient makes an otlptrace.Client of a pipeline. It is apart
// from package otlp, which does not link the generated OTLP types.
package traceclient

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/telemetry"
)

// Client is an otlptrace.Client. It holds nothing until it is first used,
// because otlptrace never stops a client that it has not started.
type Client struct {
	opts []config.Option

	once     sync.Once
	pipeline atomic.Pointer[delivery.Pipeline]
	filter   selftrace.Filter
	// err says why there is no pipeline, once it is too late for one.
	err error
}

// New returns a client whose pipeline will have opts.
func New[O ~config.Option](opts []O) *Client {
	c := new(Client)
	for _, opt := range opts {
		c.opts = append(c.opts, opt)
	}
	return c
}

// Start opens the pipeline, and fails as an exporter's constructor does.
func (c *Client) Start(context.Context) error {
	c.once.Do(func() {
		p, s, err := exporter.New(encode.Traces, c.opts)
		if c.err = err; err == nil {
			c.filter = s.Spans
			c.pipeline.Store(p)
		}
	})
	return c.err
}

// UploadTraces is an exporter's ExportSpans. Like the official HTTP client's,
// it works without Start.
func (c *Client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	p := c.pipeline.Load()
	program, own := encodeSpans(spans, c.filter)
	err := p.Export(ctx, program)
	p.ExportOwn(own)
	return err
}

// Stop is an exporter's Shutdown.
func (c *Client) Stop(ctx context.Context) error {
	c.once.Do(func() { c.err = fmt.Errorf("holdfast: %w", delivery.ErrShutdown) })
	if p := c.pipeline.Load(); p != nil {
		return p.Shutdown(ctx, nil)
	}
	return nil
}

// Status implements [telemetry.Reporter].
func (c *Client) Status() telemetry.Status {
	if p := c.pipeline.Load(); p != nil {
		return p.Status()
	}
	return telemetry.Status{Component: telemetry.ComponentExporter, State: telemetry.StateStopped}
}

// History implements [telemetry.HistoryReporter].
func (c *Client) History() telemetry.History {
	if p := c.pipeline.Load(); p != nil {
		return p.History()
	}
	return telemetry.History{}
}
