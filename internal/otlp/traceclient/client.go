// Package traceclient makes an otlptrace.Client of a trace exporter. It is apart
// from package otlp, which does not link the generated OTLP types.
package traceclient

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

// Client is an otlptrace.Client. It holds nothing until it is first used,
// because otlptrace never stops a client that it has not started.
type Client struct {
	opts []otlp.Option

	once     sync.Once
	exporter atomic.Pointer[otlp.TraceExporter]
	// err says why there is no exporter, once it is too late for one.
	err error
}

// New returns a client whose exporter will have opts.
func New(opts []otlp.Option) *Client {
	return &Client{opts: append(slices.Clip(opts), func(s *config.Settings) { s.EncodeSpans = encodeUpload })}
}

// An upload carries spans that are already in OTLP's types through the
// exporter's ExportSpans, to encodeUpload.
type upload struct {
	sdktrace.ReadOnlySpan
	spans []*tracepb.ResourceSpans
}

func encodeUpload(carrier []sdktrace.ReadOnlySpan) (program, own encode.Payload) {
	return encodeSpans(carrier[0].(upload).spans)
}

// Start creates the exporter, and fails as its constructor does.
func (c *Client) Start(ctx context.Context) error {
	c.once.Do(func() {
		exp, err := otlp.NewTraceExporter(ctx, c.opts...)
		c.err = err
		c.exporter.Store(exp)
	})
	return c.err
}

// UploadTraces is the exporter's ExportSpans. Like the official HTTP client's,
// it works without Start.
func (c *Client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	return c.exporter.Load().ExportSpans(ctx, []sdktrace.ReadOnlySpan{upload{spans: spans}})
}

// Stop is the exporter's Shutdown.
func (c *Client) Stop(ctx context.Context) error {
	c.once.Do(func() { c.err = fmt.Errorf("holdfast: %w", otlp.ErrShutdown) })
	if exp := c.exporter.Load(); exp != nil {
		return exp.Shutdown(ctx)
	}
	return nil
}

// Status implements [telemetry.Reporter].
func (c *Client) Status() telemetry.Status {
	if exp := c.exporter.Load(); exp != nil {
		return exp.Status()
	}
	return telemetry.Status{Component: telemetry.ComponentExporter, State: telemetry.StateStopped}
}

// History implements [telemetry.HistoryReporter].
func (c *Client) History() telemetry.History {
	if exp := c.exporter.Load(); exp != nil {
		return exp.History()
	}
	return telemetry.History{}
}
