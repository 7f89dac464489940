// Package collector_test runs the exporters against the OpenTelemetry
// Collector's own OTLP receiver.
package collector_test

import (
	"context"
	"net"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"

	"github.com/holdfast/holdfast/internal/check"
)

// receiver is an otlpreceiver for one protocol, and the consumer behind it.
type receiver struct {
	t       *testing.T
	addr    string
	config  map[string]any
	running component.Component

	mu      sync.Mutex
	refuse  func() error
	batches int
	items   []string
}

// startReceiver takes the protocol's settings as in the Collector's YAML.
func startReceiver(t *testing.T, protocol string, settings map[string]any) *receiver {
	// The receiver does not say which port it got, so it has to be given one.
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	check.NoError(t, ln.Close())
	r := &receiver{t: t, addr: ln.Addr().String()}
	settings["endpoint"] = r.addr
	r.config = map[string]any{"protocols": map[string]any{protocol: settings}}
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *receiver) start() {
	factory, ctx := otlpreceiver.NewFactory(), context.Background()
	config, settings := factory.CreateDefaultConfig(), receivertest.NewNopSettings(factory.Type())
	check.NoError(r.t, confmap.NewFromStringMap(r.config).Unmarshal(config))
	// One component serves all signals that share a config.
	_, err := factory.CreateTraces(ctx, settings, config, r)
	check.NoError(r.t, err)
	_, err = factory.CreateMetrics(ctx, settings, config, r)
	check.NoError(r.t, err)
	r.running, err = factory.CreateLogs(ctx, settings, config, r)
	check.NoError(r.t, err)
	check.NoError(r.t, r.running.Start(ctx, componenttest.NewNopHost()))
}

func (r *receiver) stop() { check.NoError(r.t, r.running.Shutdown(context.Background())) }

func (*receiver) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (r *receiver) ConsumeTraces(_ context.Context, data ptrace.Traces) error {
	return r.consume(new(ptrace.JSONMarshaler).MarshalTraces(data))
}

func (r *receiver) ConsumeMetrics(_ context.Context, data pmetric.Metrics) error {
	return r.consume(new(pmetric.JSONMarshaler).MarshalMetrics(data))
}

func (r *receiver) ConsumeLogs(_ context.Context, data plog.Logs) error {
	return r.consume(new(plog.JSONMarshaler).MarshalLogs(data))
}

func (r *receiver) consume(request []byte, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.refuse != nil {
		err = r.refuse()
	}
	if err != nil {
		return err
	}
	items, err := check.Items(request)
	r.batches, r.items = r.batches+1, append(r.items, items...)
	return err
}

func (r *receiver) refuseWith(f func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuse = f
}

func (r *receiver) received() (batches int, items []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.batches, r.items
}
