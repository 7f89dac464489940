package main

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const (
	spansPerSecond = 2000
	reportEvery    = 2 * time.Second
	loadScope      = "demo"
)

// A phase is a stretch of time in which the collectors behave in one way.
type phase struct {
	name   string
	length time.Duration
	enter  func(*otlptest.Collector) error
}

var outage = []phase{
	healthy(2 * time.Second),
	throttling(4 * time.Second),
	healthy(2 * time.Second),
	down(6 * time.Second),
	healthy(4 * time.Second),
}

func healthy(length time.Duration) phase {
	return phase{"healthy", length, func(c *otlptest.Collector) error {
		c.Always(otlptest.Accept())
		return c.Restart()
	}}
}

func throttling(length time.Duration) phase {
	return phase{fmt.Sprintf("429, Retry-After: %.0f", length.Seconds()), length, func(c *otlptest.Collector) error {
		c.Always(otlptest.Throttle(length))
		return nil
	}}
}

func down(length time.Duration) phase {
	return phase{"down", length, func(c *otlptest.Collector) error {
		c.Stop()
		return nil
	}}
}

// A load ends the same spans at the same moments in several pipelines.
type load struct {
	pipelines []*pipeline
	elapsed   time.Duration
	sent      int
}

// play runs the script, and calls report every few seconds.
func (l *load) play(ctx context.Context, script []phase, report func(phase)) error {
	for _, ph := range script {
		for _, p := range l.pipelines {
			if err := ph.enter(p.collector); err != nil {
				return err
			}
		}
		for left := ph.length; left > 0; left -= reportEvery {
			if err := l.send(ctx, min(left, reportEvery)); err != nil {
				return err
			}
			report(ph)
		}
	}
	return nil
}

// send keeps up the rate for a while. It makes up for a late tick, so that a
// busy machine does not lighten the load.
func (l *load) send(ctx context.Context, length time.Duration) error {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	start, before := time.Now(), l.sent
	for passed := time.Duration(0); passed < length; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		passed = min(time.Since(start), length)
		for ; l.sent < before+int(passed*spansPerSecond/time.Second); l.sent++ {
			for _, p := range l.pipelines {
				_, span := p.provider.Tracer(loadScope).Start(ctx, "GET /orders/{id}")
				span.SetAttributes(attribute.Int("order.id", l.sent))
				span.End()
			}
		}
	}
	l.elapsed += length
	return nil
}
