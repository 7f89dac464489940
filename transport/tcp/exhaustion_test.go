//go:build linux

package tcp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

// inChild runs the calling test again in a process of its own, where running
// out of descriptors harms nothing else. It returns true in that process.
func inChild(t *testing.T) bool {
	const marker = "HOLDFAST_TEST_CHILD"
	if os.Getenv(marker) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("child: %v\n%s", err, out)
	}
	return false
}

// exhaust lowers RLIMIT_NOFILE and takes every descriptor under it.
func exhaust(t *testing.T) (release func()) {
	check.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}))
	var held []*os.File
	for {
		f, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			break
		}
		check.NoError(t, err)
		held = append(held, f)
	}
	release = func() {
		for _, f := range held {
			f.Close()
		}
	}
	t.Cleanup(release)
	return release
}

func awaitFailures(t *testing.T, ln *tcp.Listener, n int) {
	t.Helper()
	check.Eventually(t, "Accept to fail", func() bool { return ln.Status().Failures >= n })
}

// realServers each serve until ctx ends, and can be asked something over a
// connection that is already made.
var realServers = map[string]struct {
	serve func(context.Context, net.Listener) error
	ask   func(*testing.T, net.Conn)
}{
	"Serve": {
		func(ctx context.Context, ln net.Listener) error {
			return tcp.Serve(ctx, ln, echo, tcp.WithGracePeriod(0))
		},
		checkEchoes,
	},
	"http.Server": {
		func(ctx context.Context, ln net.Listener) error {
			server := &http.Server{Handler: http.NotFoundHandler()}
			context.AfterFunc(ctx, func() { server.Close() })
			return server.Serve(ln)
		},
		func(t *testing.T, conn net.Conn) {
			_, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
			check.NoError(t, err)
			reply, err := io.ReadAll(conn)
			check.NoError(t, err)
			line, _, _ := strings.Cut(string(reply), "\r\n")
			check.Equal(t, "status line", line, "HTTP/1.0 404 Not Found")
		},
	},
	"grpc.Server": {
		func(ctx context.Context, ln net.Listener) error {
			server := grpc.NewServer()
			grpc_health_v1.RegisterHealthServer(server, health.NewServer())
			context.AfterFunc(ctx, server.Stop)
			return server.Serve(ln)
		},
		func(t *testing.T, conn net.Conn) {
			cc, err := grpc.NewClient("passthrough:///"+conn.RemoteAddr().String(),
				grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
			check.NoError(t, err)
			defer cc.Close()
			reply, err := grpc_health_v1.NewHealthClient(cc).Check(t.Context(), nil)
			check.NoError(t, err)
			check.Equal(t, "health", reply.GetStatus().String(), "SERVING")
		},
	},
}

func TestRealExhaustionPasses(t *testing.T) {
	for name, server := range realServers {
		t.Run(name, func(t *testing.T) {
			if !inChild(t) {
				return
			}
			ln, rec := recorded(loopback(t), tcp.WithPolicy(resilience.Forever().Base(ms).Cap(4*ms)))
			waiting := dial(t, ln)
			release := exhaust(t)
			ctx, cancel := context.WithCancel(t.Context())
			done := inBackground(func() error { return server.serve(ctx, ln) })
			awaitFailures(t, ln, 4)
			release()
			server.ask(t, waiting)
			cancel()
			if err := <-done; !errors.Is(err, http.ErrServerClosed) {
				check.NoError(t, err)
			}

			check.Equal(t, "waits", rec.Attempts().Durations(telemetry.WaitKey)[:4], []time.Duration{ms, 2 * ms, 4 * ms, 4 * ms})
			check.Equal(t, "cause", rec.Attempts().Strings("error.type")[0], "too_many_open_files")
			check.Equal(t, "outcome", rec.Calls().Strings(telemetry.OutcomeKey)[0], "recovered")
		})
	}
}

func TestRealExhaustionLasts(t *testing.T) {
	for name, server := range realServers {
		t.Run(name, func(t *testing.T) {
			if !inChild(t) {
				return
			}
			ln, rec := recorded(loopback(t), tries(3))
			dial(t, ln)
			exhaust(t)
			check.ErrorIs(t, server.serve(t.Context(), ln), tcp.ErrGaveUp, syscall.EMFILE)
			check.Equal(t, "remaining", rec.Attempts().Strings(telemetry.RemainingKey), []string{"2", "1", "0"})
			check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"exhausted"})
		})
	}
}

func TestRealExhaustionEndsWhenAConnectionCloses(t *testing.T) {
	if !inChild(t) {
		return
	}
	ln, rec := recorded(loopback(t), tcp.WithPolicy(resilience.Tries(2).Base(time.Hour)))
	first, second := dial(t, ln), dial(t, ln)
	spare, err := os.Open(os.DevNull)
	check.NoError(t, err)
	exhaust(t)
	spare.Close() // enough for the first client only

	// Plain reads and writes, since splicing would open descriptors of its own.
	stop := serve(t, ln, func(_ context.Context, conn net.Conn) {
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
	}, tcp.WithGracePeriod(0))
	checkEchoes(t, first)
	awaitFailures(t, ln, 1)
	check.NoError(t, first.(*net.TCPConn).CloseWrite()) // frees the server's descriptor, and not ours
	checkEchoes(t, second)
	stop()
	check.Equal(t, "outcome", rec.Calls().Strings(telemetry.OutcomeKey)[0], "recovered")
}

func TestRealExhaustionPassesOnAnIdleServer(t *testing.T) {
	if !inChild(t) {
		return
	}
	ln, rec := recorded(loopback(t), tcp.WithPolicy(resilience.Forever().Base(ms).Cap(4*ms)))
	release := exhaust(t)
	defer serve(t, ln, echo)()
	awaitFailures(t, ln, 2)
	release()
	check.Eventually(t, "the run to end", func() bool { return len(rec.Calls()) > 0 && ln.Status().State == telemetry.StateHealthy })
	check.Equal(t, "outcome", rec.Calls().Strings(telemetry.OutcomeKey)[0], "recovered")
}
