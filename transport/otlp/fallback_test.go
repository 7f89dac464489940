package otlp_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// spare returns another collector, and the option that makes it a fallback.
func (r *rig) spare(opts ...otlp.Option) (*otlptest.Collector, otlp.Option) {
	c := startCollector(r.T, otlptest.InMemory())
	return c, otlp.WithFallback(append(r.wire.options(r.T, c), opts...)...)
}

// trickle offers an item every 100 ms.
func (r *rig) trickle(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); r.sleep(100 * time.Millisecond) {
		_ = r.export(1) // the counts are checked instead
	}
}

func (r *rig) active() int { return r.Status().Failover.Active }

func (r *rig) switches() (reasons []string) {
	return r.recording.With(telemetry.SwitchReasonKey).Strings(telemetry.SwitchReasonKey)
}

var fallbacks = contract{
	{"data goes to the first destination that works, and returns within 10 s", func(r *rig) {
		for _, fault := range []otlptest.Reply{unavailable, internalError, otlptest.Reset(), otlptest.Hang()} {
			spare, fallback := r.spare()
			r.sender = open(r.T, r.signal, append(r.wire.options(r.T, r.collector), fallback)...) // with jitter
			first := r.nextID
			r.trickle(time.Second)
			check.Equal(r, "requests to the fallback", len(spare.Requests()), 0)
			r.collector.Always(fault)
			r.trickle(15 * time.Second)
			status := r.Status()
			check.Equal(r, "states", []any{status.State, status.Failover.Active, status.Failover.Destinations[0].State, status.Items.Queued < 40},
				[]any{telemetry.StateHealthy, 1, telemetry.StateFailing, true})

			r.collector.Always(otlptest.Accept())
			r.trickle(10 * time.Second)
			check.Equal(r, "in use", r.active(), 0)
			arrived := append(accepted(r.collector), accepted(spare)...)
			check.Equal(r, "items", sorted(arrived)[len(arrived)-(r.nextID-first):], upTo(first, r.nextID))
		}
	}},
	{"a long hint switches at once and is obeyed, and a short one does not switch", func(r *rig) {
		spare, fallback := r.spare()
		r.sender = open(r.T, r.signal, append(r.wire.options(r.T, r.collector), fallback)...) // with jitter
		r.collector.Script(otlptest.Throttle(2 * time.Second))
		r.queue(1, 1)
		r.sleep(3 * time.Second)
		r.collector.Script(otlptest.Throttle(2 * time.Minute))
		r.queue(1, 1)
		r.sleep(0)
		check.Equal(r, "at the fallback", accepted(spare), []int{1})
		r.sleep(119 * time.Second)
		r.trickle(900 * time.Millisecond)
		check.Equal(r, "requests to the primary", len(r.collector.Requests()), 3)
		r.trickle(10 * time.Second)
		check.Equal(r, "in use", r.active(), 0)
	}},
	{"attempts name their destination, and a switch is a span", func(r *rig) {
		second, secondOpt := r.spare()
		_, thirdOpt := r.spare(otlp.WithName("far"), otlp.WithEndpoint(map[bool]string{true: "passthrough:///far:1", false: "far:1"}[r.wire.name == "grpc"]))
		r.start(secondOpt, thirdOpt)
		r.collector.Script(unavailable, unavailable, unavailable)
		second.Script(otlptest.Throttle(time.Hour))
		r.queue(1, 1)
		r.sleep(time.Second)
		for range 2 {
			r.queue(1, 1)
			r.sleep(3 * time.Second)
		}
		attempts := r.recording.Attempts()
		check.Equal(r, "attempts", attempts.Strings(telemetry.DestinationKey), []string{"primary", "primary", "primary", "fallback", "far", "primary", "primary"})
		check.Equal(r, "address", attempts.Strings(semconv.ServerAddressKey)[4], "far")
		check.Equal(r, "switches", r.switches(), []string{"failing", "throttled", "recovered"})
		check.Equal(r, "from", r.recording.With(telemetry.SwitchFromKey).Strings(telemetry.SwitchFromKey), []string{"primary", "fallback", "far"})
		r.wantReports("sending to fallback, because primary is failing", 1)
	}},
	{"a destination that comes and goes does not make traffic flap", func(r *rig) {
		_, fallback := r.spare()
		r.start(fallback)
		for range 12 {
			r.collector.Always(unavailable)
			r.trickle(3 * time.Second)
			r.collector.Always(otlptest.Accept())
			r.trickle(2 * time.Second)
		}
		if switches := r.switches(); len(switches) > 3 {
			r.Errorf("switches: %v", switches)
		}
		r.wantStats(otlp.Stats{Delivered: int64(r.nextID)})
	}},
	{"when all are down, the first to come back gets the backlog", func(r *rig) {
		spare, fallback := r.spare()
		r.start(fallback)
		r.collector.Always(otlptest.Throttle(time.Hour))
		spare.Always(unavailable)
		r.queue(20, 1)
		r.sleep(time.Minute)
		check.Equal(r, "state", r.Status().State, telemetry.StateFailing)
		spare.Always(otlptest.Accept())
		check.NoError(r, r.ForceFlush(r.Context()))
		check.Equal(r, "items", sorted(accepted(spare)), upTo(0, 20))
		r.wantRequestsAt(0)
	}},
	{"of three that are down, the last is found when it returns", func(r *rig) {
		for _, fault := range []otlptest.Reply{unavailable, internalError, otlptest.Hang()} {
			second, secondOpt := r.spare()
			third, thirdOpt := r.spare()
			r.sender = open(r.T, r.signal, append(r.wire.options(r.T, r.collector), secondOpt, thirdOpt)...) // with jitter
			for _, c := range []*otlptest.Collector{r.collector, second, third} {
				c.Always(fault)
			}
			r.offer(5, 1)
			r.sleep(90 * time.Second)
			third.Always(otlptest.Accept())
			r.sleep(20 * time.Second)
			check.Equal(r, "items at the third", len(accepted(third)), 5)
		}
	}},
	{"a destination that refuses only this program is left, and what it refused follows", func(r *rig) {
		spare, fallback := r.spare()
		m := (&model{status: 400, refusesProgram: true}).serve(r)
		r.start(fallback)
		m.steadily(r, 3, time.Second, 30*time.Second)
		check.Equal(r, "items at the fallback", sorted(accepted(spare)), upTo(0, r.nextID))
	}},
	{"what one destination accepts does not get data rejected at another", func(r *rig) {
		spare, fallback := r.spare()
		spare.Decide(func(req otlptest.Request) otlptest.Reply {
			if isCanary(req) {
				return otlptest.Accept()
			}
			return otlptest.Fail(http.StatusBadRequest, "not this program")
		})
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if holdsBelow(req, 5) {
				return unavailable
			}
			return otlptest.Accept()
		})
		r.start(fallback)
		r.collector.Script(otlptest.Throttle(3 * time.Second))
		r.offer(5, 1)
		r.sleep(5 * time.Second)
		r.trickle(20 * time.Second)
		r.collector.Always(otlptest.Accept())
		r.sleep(time.Minute)
		check.Equal(r, "rejected", r.Stats().Rejected, 0)
	}},
	{"bad data does not keep traffic from returning", func(r *rig) {
		spare, fallback := r.spare()
		spare.Decide(func(req otlptest.Request) otlptest.Reply {
			if holdsBelow(req, 1) {
				return internalError
			}
			return otlptest.Accept()
		})
		r.poison(internalError, 0)
		r.collector.Script(otlptest.Throttle(time.Minute))
		r.start(fallback)
		for range 10 {
			r.offer(1, 1)
			r.sleep(20 * time.Second)
		}
		check.Equal(r, "in use", r.active(), 0)
	}},
	{"probes cost no data, even where all is refused", func(r *rig) {
		_, fallback := r.spare()
		r.start(fallback)
		r.collector.Always(otlptest.Fail(http.StatusBadRequest, "no"))
		r.trickle(time.Minute)
		r.wantStats(otlp.Stats{Delivered: int64(r.nextID)})
	}},
	{"shutdown turns back from a fallback that hangs", func(r *rig) {
		spare, fallback := r.spare()
		r.start(fallback)
		spare.Always(otlptest.Hang())
		r.collector.Script(unavailable, unavailable, unavailable)
		r.queue(1, 1)
		r.sleep(time.Second)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantAllArrived()
	}},
	{"a destination that comes back slow is used again", func(r *rig) {
		_, fallback := r.spare()
		r.start(fallback)
		r.collector.Script(unavailable, unavailable, unavailable)
		r.collector.Always(otlptest.Accept().After(3500 * time.Millisecond))
		for range 140 {
			r.queue(1, 1)
			r.sleep(time.Second)
		}
		check.Equal(r, "in use", r.active(), 0)
	}},
	{"with strict retries, a probe that is refused is no recovery", func(r *rig) {
		_, fallback := r.spare()
		r.start(fallback, otlp.WithStrictRetries())
		r.collector.Script(otlptest.Throttle(3 * time.Second))
		r.collector.Always(internalError)
		r.trickle(10 * time.Second)
		r.wantStats(otlp.Stats{Delivered: int64(r.nextID)})
		check.Equal(r, "probes are spaced", len(r.collector.Requests()) < 20, true)
	}},
	{"shutdown turns to a fallback before it gives up", func(r *rig) {
		for _, fault := range []otlptest.Reply{unavailable, otlptest.Hang()} {
			for _, opt := range []otlp.Option{otlp.WithName("in memory"), otlp.WithSpool(r.TempDir())} {
				spare, fallback := r.spare()
				r.start(fallback, opt)
				r.collector.Always(fault)
				r.queue(3, 1)
				check.NoError(r, r.Shutdown(context.Background()))
				check.Equal(r, "items at the fallback", spare.Items(), 3)
			}
		}
	}},
}

func TestAFallbackInheritsNoHeaderOrCredential(t *testing.T) {
	primary, spare := startCollector(t), startCollector(t)
	primary.Always(otlptest.Throttle(time.Minute))
	env{"HEADERS": "x-variable=hunter22", "TRACES_HEADERS": "x-signal=hunter22", "COMPRESSION": "gzip"}.set(t)
	for _, inherited := range []otlp.Option{
		quickly,
		otlp.WithHeaders(map[string]string{"x-option": "hunter22"}),
		otlp.WithHeaderFunc(func(context.Context) (map[string]string, error) { return map[string]string{"x-func": "hunter22"}, nil }),
		through(func(req *http.Request) (*http.Response, error) {
			req.Header.Set("x-client", "hunter22")
			return answer(http.StatusServiceUnavailable, nil, nil), nil
		}),
	} {
		deliver(t, openAt(t, primary.URL(), inherited, otlp.WithFallback(otlp.WithEndpoint(spare.URL()), otlp.WithHeaders(map[string]string{"x-own": "mine"}))))
	}
	check.Equal(t, "items", spare.Items(), 12)
	for _, req := range spare.Requests() {
		for name, values := range req.Header {
			if values[0] == "hunter22" || name == "Content-Encoding" || req.Header.Get("x-own") != "mine" {
				t.Errorf("the fallback got %v", req.Header)
			}
		}
	}
}

func TestAFallbacksWire(t *testing.T) {
	primary, spare := startCollector(t), startCollector(t)
	primary.Always(otlptest.Throttle(time.Minute))
	for name, tc := range map[string]struct {
		protocol string
		opts     []otlp.Option
		grpc     bool
	}{
		"HTTP is inherited":          {"http/protobuf", []otlp.Option{otlp.WithEndpoint(spare.URL())}, false},
		"gRPC is inherited":          {"grpc", []otlp.Option{otlp.WithEndpoint(spare.URL() + "/")}, true},
		"otlpgrpc's endpoint":        {"http/protobuf", []otlp.Option{otlpgrpc.WithEndpoint(spare.Addr()), otlp.WithInsecure()}, true},
		"an option that is for gRPC": {"http/protobuf", []otlp.Option{otlp.WithEndpoint(spare.URL()), otlpgrpc.WithServiceConfig("{}")}, true},
		"a path":                     {"grpc", []otlp.Option{otlp.WithEndpointURL(spare.URL() + "/v1/traces")}, false},
		"an option that is for HTTP": {"grpc", []otlp.Option{otlp.WithEndpoint(spare.URL()), otlp.WithEncoding(otlp.EncodingJSON)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", tc.protocol)
			deliver(t, openAt(t, primary.URL(), otlpgrpc.WithProtocolFromEnv(), otlp.WithFallback(tc.opts...)))
			requests := spare.Requests()
			check.Equal(t, "over gRPC", strings.HasSuffix(requests[len(requests)-1].Path, "/Export"), tc.grpc)
		})
	}
}

func TestAFallbackThatCannotBeUsedIsAnError(t *testing.T) {
	endpoint := otlp.WithEndpoint("spare.test:4318")
	for want, opts := range map[string][]otlp.Option{
		"needs an endpoint":       nil,
		"port is out of range":    {otlp.WithEndpoint("spare.test:99999")},
		"share one queue":         {endpoint, otlp.WithSpool(t.TempDir())},
		"not to another fallback": {endpoint, otlp.WithFallback(endpoint)},
		"is for HTTP":             {otlpgrpc.WithEndpoint("spare.test:4317"), otlp.WithURLPath("/x")},
	} {
		_, err := otlp.NewTraceExporter(t.Context(), otlp.WithFallback(opts...))
		check.ErrorHas(t, err, "WithFallback", want)
	}
}
