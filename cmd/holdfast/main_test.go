//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const asCommand = "RUN_AS_HOLDFAST"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("tests have no DNS")
		}}
		main()
	}
	m.Run()
}

func TestSignalsStopTheCommandInGoodOrder(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		collector, err := otlptest.Start()
		check.NoError(t, err)
		defer collector.Stop()
		started := make(chan *os.Process, 1)
		collector.Decide(func(otlptest.Request) otlptest.Reply {
			if err := (<-started).Signal(signal); err != nil {
				t.Error(err)
			}
			return otlptest.Hang()
		})

		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), os.Args[0], "check", "--signal", "logs", "--endpoint", collector.URL())
		cmd.Env, cmd.Stderr = []string{asCommand + "=1"}, &stderr
		check.NoError(t, cmd.Start())
		started <- cmd.Process
		check.ErrorHas(t, cmd.Wait(), "exit status 1")
		check.Equal(t, "standard error", stderr.String(), "holdfast check: interrupted\n")
	}
}

// This needs a process of its own, since net/http reads the proxy's variables once.
func TestCheckBlamesTheProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusProxyAuthRequired)
	}))
	defer proxy.Close()
	proxyURL := "http://me:hunter2@" + proxy.Listener.Addr().String()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for _, scheme := range []string{"http", "https"} {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "check", "--signal", "logs", "--endpoint", scheme+"://collector.invalid:4318")
			cmd.Env = []string{asCommand + "=1", "HTTP_PROXY=" + proxyURL, "HTTPS_PROXY=" + proxyURL, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol}
			out, err := cmd.Output()
			check.ErrorHas(t, err, "exit status 1")
			if text := string(out); !strings.Contains(text, "FAILED (proxy)") || !strings.Contains(text, proxy.URL) || strings.Contains(text, "hunter2") {
				t.Errorf("%s to %s:\n%s", protocol, scheme, text)
			}
		}
	}
}

func TestASecondSignalEndsTheRelaysDrain(t *testing.T) {
	collector, err := otlptest.Start()
	check.NoError(t, err)
	defer collector.Stop()
	collector.Always(otlptest.Fail(http.StatusServiceUnavailable, ""))
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "relay", "--listen=0", "--grpc=off", "--page=off", "--drain=1h", "--spool", dir, "--endpoint", collector.URL())
	cmd.Env = []string{asCommand + "=1"}
	stderr, err := cmd.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stderr)
	after := func(part string) string {
		for lines.Scan() {
			if _, rest, found := strings.Cut(lines.Text(), part); found {
				return rest
			}
		}
		t.Fatalf("the relay has ended without logging %q", part)
		return ""
	}
	resp, err := http.Post(after("listen=")+"/v1/logs", "application/json", strings.NewReader(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`))
	check.NoError(t, err)
	resp.Body.Close()

	check.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	after("msg=stopping")
	before := len(collector.Requests())
	check.Eventually(t, "the drain to go on", func() bool { return len(collector.Requests()) >= before+2 })
	check.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	check.ErrorHas(t, cmd.Wait(), "signal: terminated")
	check.Equal(t, "the record is in the spool", spool.Measure(dir+"/logs").Newest.IsZero(), false)
}
