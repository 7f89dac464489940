package otlp_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

type newClient func(...otlp.Option) otlptrace.Client

// withEitherClient runs test with a constructor whose clients reach the rig's collector.
func withEitherClient(t *testing.T, test func(*rig, newClient)) {
	for _, tc := range []struct {
		wire wire
		new  newClient
	}{{protobufWire, official.NewClient}, {jsonWire, official.NewClient}, {grpcWire, otlpgrpc.NewClient}} {
		t.Run(tc.wire.name, func(t *testing.T) {
			inBubble(t, traces, tc.wire, func(r *rig) {
				test(r, func(opts ...otlp.Option) otlptrace.Client { return tc.new(r.options(opts...)...) })
			})
		})
	}
}

func itemsOf(c otlptrace.Client) otlp.Stats { return c.(telemetry.Reporter).Status().Items }

func TestAClientSpoolsThroughAnOutageAndARestart(t *testing.T) {
	withEitherClient(t, func(r *rig, newClient newClient) {
		spool := otlp.WithSpool(r.TempDir())
		r.collector.Always(unavailable)
		first := newClient(spool)
		exp, err := otlptrace.New(r.Context(), first)
		check.NoError(r, err)
		for id := 0; id < 30; id += 10 {
			check.NoError(r, exp.ExportSpans(r.Context(), spansOf(upTo(id, id+10), "")))
		}
		check.NoError(r, exp.Shutdown(r.Context()))
		check.Equal(r, "the first run's counts", itemsOf(first), otlp.Stats{Queued: 30})
		check.ErrorIs(r, exp.ExportSpans(r.Context(), spansOf([]int{-1}, "")), otlp.ErrShutdown)

		r.collector.Always(otlptest.Accept())
		second := newClient(spool)
		check.NoError(r, second.Start(r.Context()))
		r.sleep(time.Second)
		check.Equal(r, "spans", sorted(accepted(r.collector)), upTo(0, 30))
		check.NoError(r, second.Stop(r.Context()))
	})
}

func TestAClientsOwnSpansFallSilent(t *testing.T) {
	withEitherClient(t, func(r *rig, newClient newClient) {
		a := newApp(r)
		client := newClient(otlp.WithTracerProvider(a.provider))
		exp, err := otlptrace.New(r.Context(), client)
		check.NoError(r, err)
		a.provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exp))
		r.collector.Script(unavailable)
		a.emit(1)
		r.sleep(time.Hour)
		check.Equal(r, "one span, two attempts and their call", itemsOf(client), otlp.Stats{Delivered: 4})
		check.NoError(r, a.provider.Shutdown(r.Context()))
	})
}

func protoSpans(names ...string) []*tracepb.ResourceSpans {
	scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: "app"}, SchemaUrl: "scope schema"}
	for _, name := range names {
		scope.Spans = append(scope.Spans, &tracepb.Span{Name: name})
	}
	return []*tracepb.ResourceSpans{nil, {ScopeSpans: []*tracepb.ScopeSpans{scope}, SchemaUrl: "resource schema"}}
}

func TestAClientLosesOnlyTheSpanThatCannotBeEncoded(t *testing.T) {
	withEitherClient(t, func(r *rig, newClient newClient) {
		client, spans := newClient(), protoSpans("a", "\xff", "b")
		check.ErrorIs(r, client.UploadTraces(r.Context(), spans), otlp.ErrDropped) // and it needs no Start
		check.NoError(r, client.UploadTraces(r.Context(), nil))
		check.NoError(r, client.Stop(r.Context()))
		check.Equal(r, "counts", itemsOf(client), otlp.Stats{Delivered: 2, Dropped: 1})
		check.Equal(r, "the caller's spans", spans[1].GetScopeSpans()[0].GetSpans()[1].GetName(), "\xff")

		requests := r.collector.Requests()
		check.Equal(r, "requests", len(requests), 2)
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped encoding": 1})
		rs := requests[0].Traces.ResourceSpans().At(0)
		ss := rs.ScopeSpans().At(0)
		check.Equal(r, "what arrived", []string{rs.SchemaUrl(), ss.SchemaUrl(), ss.Scope().Name(), ss.Spans().At(0).Name(), ss.Spans().At(1).Name()},
			[]string{"resource schema", "scope schema", "app", "a", "b"})
	})
}

func TestAClientReturnsARefusal(t *testing.T) {
	withEitherClient(t, func(r *rig, newClient newClient) {
		r.collector.Script(otlptest.Fail(http.StatusBadRequest, "no such tenant"))
		client := newClient()
		err := client.UploadTraces(r.Context(), protoSpans("a"))
		check.ErrorIs(r, err, otlp.ErrQueued)
		check.ErrorHas(r, err, "no such tenant")
		check.NoError(r, client.Stop(r.Context()))
	})
}

func TestAClientHoldsNothingUntilItIsUsed(t *testing.T) {
	withEitherClient(t, func(r *rig, newClient newClient) {
		dir := r.TempDir()
		client := newClient(otlp.WithSpool(dir))
		check.Equal(r, "state", client.(telemetry.Reporter).Status().State, telemetry.StateStopped)
		check.NoError(r, client.Stop(r.Context()))
		check.ErrorIs(r, client.UploadTraces(r.Context(), protoSpans("a")), otlp.ErrShutdown)
		files, err := os.ReadDir(dir)
		check.NoError(r, err)
		check.Equal(r, "files", len(files), 0)
	})
}

func TestAClientsStartNamesABadOption(t *testing.T) {
	bad := []otlp.Option{otlp.WithQueueBytes(0)}
	for _, client := range []otlptrace.Client{official.NewClient(bad...), otlpgrpc.NewClient(bad...)} {
		check.ErrorHas(t, client.Start(t.Context()), "WithQueueBytes")
		check.NoError(t, client.Stop(t.Context()))
	}
}

func TestTheGRPCClientNeedsNoOptionToUseGRPC(t *testing.T) {
	collector := startCollector(t)
	client := otlpgrpc.NewClient(otlpgrpc.WithEndpoint(collector.Addr()), otlpgrpc.WithInsecure())
	check.NoError(t, client.UploadTraces(t.Context(), protoSpans("a")))
	check.NoError(t, client.Stop(t.Context()))
	check.Equal(t, "method", collector.Requests()[0].Path, "/opentelemetry.proto.collector.trace.v1.TraceService/Export")
}
