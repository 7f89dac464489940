package browser_test

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
	"github.com/holdfast/holdfast/transport/tcp"
	"github.com/holdfast/holdfast/transport/web"
)

// exhausted is a listener that has run out of descriptors.
type exhausted struct{ net.Listener }

func (exhausted) Accept() (net.Conn, error) { return nil, syscall.EMFILE }

func TestWhatIsFailingComesFirst(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p, traced := open(t, rec), resilience.WithTracerProvider(recording(rec))
	for _, name := range []string{"traces", "metrics", "logs", "audit"} {
		export(t, rec, backend, otlp.WithName(name))()
	}
	p.shows(".card", "audit", "delivered10")

	t.Log("a breaker")
	breaker := resilience.NewBreaker(1, time.Hour, resilience.WithName("db"), traced)
	rec.Watch(breaker)
	_ = breaker.Do(t.Context(), func(context.Context) error { return errors.New("busy") })
	p.showsAtOnce("db", "since", "Next try in", "chosen by the breaker")
	p.photograph("breaker")

	t.Log("a listener")
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	listener := tcp.NewListener(exhausted{socket}, tcp.WithName("api"), tcp.WithTracerProvider(recording(rec)),
		tcp.WithPolicy(resilience.Forever().Base(time.Hour).Cap(time.Hour)))
	defer listener.Close()
	rec.Watch(listener)
	go func() { _, _ = listener.Accept() }()
	p.showsAtOnce("api", "since", "Next try in", "chosen by the curve")

	t.Log("a retry, which nothing watches")
	dependency := startBackend(t)
	dependency.Always(otlptest.Throttle(25 * time.Second))
	client := &http.Client{Transport: web.NewTransport(nil, resilience.Forever(), web.WithName("prices"), web.WithTracerProvider(recording(rec)))}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, dependency.URL()+"/v1/logs", strings.NewReader("{}"))
	check.NoError(t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {"1"}}
	go func() {
		if resp, err := client.Do(req); err == nil {
			resp.Body.Close()
		}
	}()
	p.showsAtOnce("prices", "since", "Next try in", "to "+dependency.Addr(), "chosen by the server")
	p.showsAtOnce("api", "Next try in")
	p.photograph("three faults")
}

func TestABacklogGrowsAgainstARateLimit(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	var requests atomic.Int64
	backend.Decide(func(otlptest.Request) otlptest.Reply {
		if requests.Add(1)%2 == 0 {
			return otlptest.Throttle(time.Second)
		}
		return otlptest.Accept()
	})
	sendBatch := export(t, rec, backend, otlp.WithConcurrency(1), otlp.WithMaxRequestSize(1500))
	repeat(t, 20*time.Millisecond, sendBatch)
	p.shows("#headline", "Falling behind: traces.", "The backlog is growing")
	p.shows(".card", "falling behind", "Next try in", "chosen by the server", "The backlog is growing")
	p.photograph("falling behind")
}

func TestARelayCatchesUpAgainstARateLimit(t *testing.T) {
	t.Parallel()
	p, backend, spool := newTab(t), startBackend(t), t.TempDir()
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	args := []string{"--endpoint", backend.URL(), "--spool", spool}
	r := startRelay(t, nil, args...)
	for range 60 {
		r.send("", strings.Repeat("x", 10<<10), 10) // too large for many to share a request
	}
	r.stop()

	var requests atomic.Int64
	backend.Decide(func(otlptest.Request) otlptest.Reply {
		if requests.Add(1)%2 == 0 {
			return otlptest.Throttle(time.Second)
		}
		return otlptest.Accept()
	})
	p.do(chromedp.Navigate(startRelay(t, nil, args...).page))
	p.until(`view.data?.statuses.some((s) => s.state === "failing" && s.forecast?.empty_at_ms) && (actions.pause(), true)`)
	p.shows("#headline", "Catching up: relay.logs.", "The backlog will be gone in about")
	p.showsAtOnce("relay.logs", "Next try in", "chosen by the server", "The backlog will be gone in about")
	p.photograph("catching up")
}

func TestWhatAnExporterHasLearned(t *testing.T) {
	t.Parallel()
	rec, small, picky := view.NewRecorder(), startBackend(t), startBackend(t)
	p := open(t, rec)
	small.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Items > 5 {
			return otlptest.Fail(http.StatusBadRequest, "no")
		}
		return otlptest.Accept()
	})
	repeat(t, 200*time.Millisecond, export(t, rec, small, otlp.WithName("small")))
	p.shows(".card", "small", "Requests are kept to", "since the backend refused larger ones.")

	var first atomic.Value
	picky.Decide(func(req otlptest.Request) otlptest.Reply {
		for _, resource := range req.Traces.ResourceSpans().All() {
			for _, span := range resource.ScopeSpans().At(0).Spans().All() {
				if first.CompareAndSwap(nil, span.SpanID()); first.Load() == span.SpanID() {
					return otlptest.Fail(http.StatusInternalServerError, "cannot index this span")
				}
			}
		}
		return otlptest.Accept()
	})
	repeat(t, 200*time.Millisecond, export(t, rec, picky, otlp.WithName("picky")))
	p.shows(".card", "picky", "has deferred data", "1 item deferred", "HTTP 500", "cannot index this span")

	stage(rec, telemetry.Status{Name: "replayed", Items: telemetry.Items{Queued: 90_000}, Forecast: telemetry.Forecast{
		Trend: telemetry.TrendShrinking, OutPerSecond: 1000, EmptyAt: time.Now().Add(90 * time.Second), ReplayLimited: true,
	}}, telemetry.History{})
	p.shows(".card", "replayed", "at a limited speed")
	p.photograph("learned")
}

func TestTheLastRunsCrash(t *testing.T) {
	t.Parallel()
	p, backend, spool := newTab(t), startBackend(t), t.TempDir()
	service := func(role string) *exec.Cmd {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env = []string{childVariable + "=" + role, "OTEL_EXPORTER_OTLP_ENDPOINT=" + backend.URL(), "HOLDFAST_SPOOL_DIR=" + spool}
		return child
	}
	check.ErrorHas(t, service("crash").Run(), "exit status 2")

	next := service("serve")
	input, err := next.StdinPipe()
	check.NoError(t, err)
	output, err := next.StdoutPipe()
	check.NoError(t, err)
	check.NoError(t, next.Start())
	defer func() { _, _ = input.Close(), next.Wait() }()
	page, err := bufio.NewReader(output).ReadString('\n')
	check.NoError(t, err)

	p.do(chromedp.Navigate(strings.TrimSpace(page)))
	p.shows("#headline.unsure", "The last run crashed")
	p.showsAtOnce("The last run crashed", "Recovered:", "panic: out of stock")
	p.photograph("crash")
}
