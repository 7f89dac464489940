package otlp_test

import (
	"context"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

// The tests in this file hold the exporters to what docs/reference/differences.md
// says of the official ones' behavior.

func TestAContextThatHasEndedIsNoErrorAndLosesNothing(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.start()
		check.NoError(r, r.send(expired(), []int{0}, ""))
		r.sleep(time.Second)
		check.NoError(r, r.ForceFlush(expired()))
		check.NoError(r, r.Shutdown(expired()))
		r.wantStats(otlp.Stats{Delivered: 1})
	})
}

func TestTheUserAgentHasANameAndAVersion(t *testing.T) {
	want := regexp.MustCompile(`^holdfast OTLP Exporter Go/\d+\.\d+\.\d+\S*( grpc-go/\S+)?$`)
	everywhere(t, func(r *rig) {
		r.start()
		r.queue(1, 1)
		if agent := r.collector.Requests()[0].Header.Get("User-Agent"); !want.MatchString(agent) {
			r.Errorf("User-Agent is %q", agent)
		}
	})
}

func TestAGRPCInterceptorSeesAnEmptyThatHoldsTheRequest(t *testing.T) {
	collector := startCollector(t)
	var seen coltracepb.ExportTraceServiceRequest
	interceptor := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		data, err := proto.Marshal(req.(*emptypb.Empty))
		if err == nil {
			err = proto.Unmarshal(data, &seen)
		}
		if err != nil {
			return err
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	exp, err := otlpgrpc.NewTraceExporter(t.Context(), otlpgrpc.WithEndpoint(collector.Addr()), otlpgrpc.WithInsecure(),
		otlpgrpc.WithDialOption(grpc.WithUnaryInterceptor(interceptor)))
	check.NoError(t, err)
	check.NoError(t, exp.ExportSpans(t.Context(), spansOf([]int{0, 1}, "")))
	check.NoError(t, exp.Shutdown(t.Context()))
	check.Equal(t, "spans", len(seen.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()), 2)
}
