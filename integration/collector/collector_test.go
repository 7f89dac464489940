package collector_test

import (
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/otel"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

func TestMain(m *testing.M) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	m.Run()
}

// A trial is one signal on one wire.
type trial struct {
	*testing.T
	exporter
	signal   signal
	protocol string // the receiver's
	receiver *receiver
	send     send
	sent     []batch
}

func everywhere(t *testing.T, test func(*trial)) {
	for _, s := range signals {
		for wire, protocol := range map[string]string{"http/protobuf": "http", "http/json": "http", "grpc": "grpc"} {
			t.Run(s.name+"/"+wire, func(t *testing.T) {
				t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", wire)
				test(&trial{T: t, signal: s, protocol: protocol})
			})
		}
	}
}

func (t *trial) connect(settings map[string]any, opts ...otlp.Option) {
	t.receiver = startReceiver(t.T, t.protocol, settings)
	t.exporter, t.send = t.signal.holdfast(t.T, append(opts,
		otlpgrpc.WithProtocolFromEnv(), otlp.WithEndpoint(t.receiver.addr),
		otlp.WithPolicy(resilience.Forever().Base(5*time.Millisecond).Cap(50*time.Millisecond)),
		otlp.WithAnswerWait(time.Minute), otlp.WithFlushPatience(time.Minute), otlp.WithTimeout(time.Minute))...)
	exp := t.exporter
	t.Cleanup(func() { _ = exp.Shutdown(t.Context()) })
	t.sent = nil
}

func (t *trial) export(n, paddingBytes int) {
	b := batch{len(t.sent) * 1000, n, paddingBytes}
	t.sent = append(t.sent, b)
	if err := t.send(b); err != nil {
		t.Error(err)
	}
}

// finish checks that the receiver got what it gets from the official exporter.
func (t *trial) finish() {
	t.Helper()
	check.NoError(t, t.ForceFlush(t.Context()))
	reference := startReceiver(t.T, "http", map[string]any{})
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
	send, items := t.signal.official(t.T, reference.addr), 0
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "")
	for _, b := range t.sent {
		check.NoError(t, send(b))
		items += b.n
	}
	_, want := reference.received()
	_, got := t.receiver.received()
	// Delivery is at least once.
	got, want = slices.Compact(slices.Sorted(slices.Values(got))), slices.Sorted(slices.Values(want))
	if len(want) != items || !slices.Equal(got, want) {
		t.Errorf("of %d items, got %d and the reference got %d:\n%.2000q\n%.2000q", items, len(got), len(want), got[:min(len(got), 1)], want[:1])
	}
	stats := t.Stats()
	stats.Resent = 0 // a restart may cut off a request
	check.Equal(t, "stats", stats, otlp.Stats{Delivered: int64(items)})
}

func TestEveryCompression(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, compression := range []otlp.Compression{otlp.NoCompression, otlp.GzipCompression, otlp.ZstdCompression} {
			t.connect(map[string]any{}, otlp.WithInsecure(), otlp.WithCompression(compression))
			t.export(20, 200)
			t.finish()
		}
	})
}

func TestTLS(t *testing.T) {
	server, client := check.NewIdentity(t), check.NewIdentity(t)
	trust := otlp.WithTLSClientConfig(&tls.Config{RootCAs: server.Pool})
	settings := func(clientCA string) map[string]any {
		return map[string]any{"tls": map[string]any{"cert_file": server.CertFile, "key_file": server.KeyFile, "client_ca_file": clientCA}}
	}
	everywhere(t, func(t *trial) {
		t.connect(settings(""), trust)
		t.export(5, 0)
		t.finish()

		t.connect(settings(client.CertFile), trust, otlp.WithClientCertificate(client.CertFile, client.KeyFile))
		t.export(5, 0)
		t.finish()

		t.connect(settings(client.CertFile), trust)
		t.export(5, 0)
		check.Equal(t, "stats without a client certificate", t.Stats(), otlp.Stats{Queued: 5})
	})
}

func TestBackPressure(t *testing.T) {
	const hint = time.Second // Retry-After has no finer unit
	throttled, err := status.New(codes.ResourceExhausted, "memory limit").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(hint)})
	check.NoError(t, err)
	everywhere(t, func(t *trial) {
		t.connect(map[string]any{}, otlp.WithInsecure())
		var times []time.Time
		refusals := []error{errors.New("the queue is full"), throttled.Err()}
		t.receiver.refuseWith(func() error {
			if times = append(times, time.Now()); len(times) <= len(refusals) {
				return refusals[len(times)-1]
			}
			return nil
		})
		for range 5 {
			t.export(4, 0)
		}
		t.finish()
		if gap := times[2].Sub(times[1]); gap < hint {
			t.Errorf("the next request came %v after the hint", gap)
		}
	})
}

// The receiver answers the first with 400 or INVALID_ARGUMENT, and the second with 500 or
// INTERNAL. While it refuses everything, either may be its own fault.
func TestARefusalOfEverythingCostsNothing(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, refusal := range []error{status.Error(codes.InvalidArgument, "no name"), consumererror.NewPermanent(errors.New("no name"))} {
			t.connect(map[string]any{}, otlp.WithInsecure())
			t.receiver.refuseWith(func() error { return refusal })
			err := t.send(batch{n: 3})
			check.ErrorIs(t, err, otlp.ErrQueued)
			check.ErrorHas(t, err, "no name")
			t.receiver.refuseWith(func() error { return nil })
			check.Eventually(t, "the delivery", func() bool { return t.Stats().Delivered == 3 })
		}
	})
}

func TestSizeLimits(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, compression := range []otlp.Compression{otlp.NoCompression, otlp.GzipCompression} {
			limit := map[string]any{"max_request_body_size": 1 << 20}
			if t.protocol == "grpc" {
				limit = map[string]any{"max_recv_msg_size_mib": 1}
			}
			t.connect(limit, otlp.WithInsecure(), otlp.WithCompression(compression))
			t.export(6, 200<<10)
			t.finish()
			batches, _ := t.receiver.received()
			check.Equal(t, "requests that fitted: one item alone, and two halves of the rest", batches, 3)
		}
	})
}

func TestRestartUnderLoad(t *testing.T) {
	everywhere(t, func(t *trial) {
		t.connect(map[string]any{}, otlp.WithInsecure())
		// Each step of the restart lets the load go on by ten batches.
		step := make(chan struct{})
		var load sync.WaitGroup
		load.Go(func() {
			for i := range 40 {
				if t.export(5, 100); i%10 == 5 {
					step <- struct{}{}
				}
			}
		})
		<-step
		t.receiver.stop()
		<-step
		<-step
		check.Equal(t, "a backlog has built up", t.Stats().Queued > 0, true)
		t.receiver.start()
		<-step
		load.Wait()
		t.finish()
	})
}
