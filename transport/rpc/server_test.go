package rpc_test

import (
	"cmp"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

// policy waits 10, 20 and 40 ms.
var policy = resilience.Tries(4).Base(10 * ms)

type reply struct {
	code      codes.Code
	message   string
	pushback  []string
	retryInfo time.Duration
	hang      bool
	headers   bool // are sent first
}

func (r reply) status() *status.Status {
	s := status.New(r.code, cmp.Or(r.message, "the server's words"))
	if r.retryInfo != 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.retryInfo)})
	}
	return s
}

// fixture is a real gRPC server that gives its replies in turn and repeats the
// last, and a retrying client of it.
type fixture struct {
	healthpb.UnimplementedHealthServer
	*spantest.Recording
	server  *grpc.Server
	client  healthpb.HealthClient
	replies []reply
	start   time.Time

	mu       sync.Mutex
	calls    []time.Duration
	previous [][]string // each call's grpc-previous-rpc-attempts
}

// overLoopback connects a fixture through a socket.
func overLoopback(t *testing.T, replies []reply, opts ...rpc.Option) *fixture {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	return newFixture(t, ln, ln.Addr().String(), grpc.WithNoProxy(), replies, opts)
}

// inMemory connects a fixture in a way that suits a synctest bubble.
func inMemory(t *testing.T, replies []reply, opts ...rpc.Option) *fixture {
	ln := memnet.Listen()
	dialer := grpc.WithContextDialer(ln.Dial)
	return newFixture(t, ln, "passthrough:///orders.test:443?token=secret", dialer, replies, opts)
}

func newFixture(t *testing.T, ln net.Listener, target string, dial grpc.DialOption, replies []reply, opts []rpc.Option) *fixture {
	r := &fixture{Recording: spantest.New(), server: grpc.NewServer(), replies: replies, start: time.Now()}
	healthpb.RegisterHealthServer(r.server, r)
	go func() { _ = r.server.Serve(ln) }()
	t.Cleanup(r.server.Stop)

	opts = append(opts, rpc.WithTracerProvider(r.TracerProvider), rpc.WithMeterProvider(r.MeterProvider))
	cc, err := grpc.NewClient(target, dial, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(rpc.UnaryRetry(policy, opts...)))
	check.NoError(t, err)
	t.Cleanup(func() { cc.Close() })
	r.client = healthpb.NewHealthClient(cc)
	return r
}

func (r *fixture) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	r.mu.Lock()
	reply := r.replies[min(len(r.calls), len(r.replies)-1)]
	r.calls = append(r.calls, time.Since(r.start))
	r.previous = append(r.previous, metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts"))
	r.mu.Unlock()
	if reply.headers {
		if err := grpc.SendHeader(ctx, nil); err != nil {
			return nil, err
		}
	}
	if reply.hang {
		<-ctx.Done()
		time.Sleep(ms) // so that the client sees its own context end first
	}
	if err := grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": reply.pushback}); err != nil {
		return nil, err
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}, reply.status().Err()
}

func (r *fixture) calledAt() []time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls
}

func (r *fixture) call(ctx context.Context, opts ...grpc.CallOption) error {
	_, err := r.client.Check(ctx, new(healthpb.HealthCheckRequest), opts...)
	return err
}
