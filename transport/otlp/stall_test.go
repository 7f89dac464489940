package otlp_test

import (
	"context"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/holdfast/holdfast/transport/otlp"
)

// stallFirstBatch holds up a processor's first batch until release is closed, with a
// meter that blocks when the batch is counted.
func stallFirstBatch(release chan struct{}) otlp.Option {
	return otlp.WithMeterProvider(stallingProvider{counter: &stallingCounter{release: release}})
}

type stallingProvider struct {
	noop.MeterProvider
	counter *stallingCounter
}

func (p stallingProvider) Meter(string, ...metric.MeterOption) metric.Meter {
	return stallingMeter{counter: p.counter}
}

type stallingMeter struct {
	noop.Meter
	counter *stallingCounter
}

func (m stallingMeter) Int64Counter(name string, _ ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	if strings.HasSuffix(name, ".processed") {
		return m.counter, nil
	}
	return noop.Int64Counter{}, nil
}

type stallingCounter struct {
	noop.Int64Counter
	release chan struct{}
	stalled atomic.Bool
}

func (*stallingCounter) Enabled(context.Context) bool { return true }

func (c *stallingCounter) Add(context.Context, int64, ...metric.AddOption) {
	if !c.stalled.Swap(true) {
		<-c.release
	}
}
