//go:build unix

package main

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_RELAY") != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-listen=127.0.0.1:0", "-page=127.0.0.1:0"}, args...)...)
	cmd.Env = []string{"BE_THE_RELAY=1"}
	return cmd
}

type relay struct {
	*testing.T
	cmd        *exec.Cmd
	log        *bufio.Scanner
	otlp, page string
}

func start(t *testing.T, cmd *exec.Cmd) *relay {
	stderr, err := cmd.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	r := &relay{T: t, cmd: cmd, log: bufio.NewScanner(stderr)}
	r.otlp, r.page = r.logged("relay.otlp on "), r.logged("relay.page on ")
	return r
}

// logged waits for a line with text, and returns the rest of that line.
func (r *relay) logged(text string) string {
	for r.log.Scan() {
		if _, rest, found := strings.Cut(r.log.Text(), text); found {
			return rest
		}
	}
	r.Fatalf("the relay never logged %q", text)
	return ""
}

func (r *relay) stop() (stats string) {
	check.NoError(r, r.cmd.Process.Signal(syscall.SIGTERM))
	stats = r.logged("stopped: ")
	check.NoError(r, r.cmd.Wait())
	return stats
}

func (r *relay) post(signal, body string) int {
	resp, err := http.Post(r.otlp+"/v1/"+signal, "application/json", strings.NewReader(body))
	check.NoError(r, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

var oneItemOf = map[string]string{
	"traces":  `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"s"}]}]}]}`,
	"metrics": `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[{"asInt":1}]}}]}]}]}`,
	"logs":    `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`,
}

func TestDataOutlivesAnOutageAndARestart(t *testing.T) {
	collector, err := otlptest.Start()
	check.NoError(t, err)
	defer collector.Stop()
	collector.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	spool := "-spool=" + t.TempDir()

	r := start(t, command(t, spool, "-endpoint", " "+collector.URL()+"/ "))
	for signal, body := range oneItemOf {
		check.Equal(t, signal, r.post(signal, body), http.StatusOK)
		check.Equal(t, signal+", cut short", r.post(signal, body[:30]), http.StatusBadRequest)
	}
	r.logged("delivery is failing")
	resp, err := http.Get(r.page + "?format=json")
	check.NoError(t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	check.NoError(t, err)
	check.Equal(t, "the page shows the outage", strings.Contains(string(page), "upgrading"), true)

	second, _ := command(t, spool, "-endpoint", collector.URL()).CombinedOutput()
	check.Equal(t, "a second relay is told why not", strings.Contains(string(second), "spool is in use"), true)
	check.Equal(t, "signals with one item queued", strings.Count(r.stop(), "Dropped:0 Queued:1"), 3)

	arrived := make(chan struct{}, 100)
	collector.Decide(func(otlptest.Request) otlptest.Reply {
		arrived <- struct{}{}
		return otlptest.Accept()
	})
	cmd := command(t, spool)
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	r = start(t, cmd)
	for range oneItemOf {
		<-arrived
	}
	r.stop()
	collector.Stop()
	check.Equal(t, "items", collector.Items(), 3)
}

func TestARelayThatSendsToItselfSaysSoAndLimitsItsRate(t *testing.T) {
	var self url.URL
	back := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&self))
	defer back.Close()
	r := start(t, command(t, "-spool="+t.TempDir(), "-rate=5", "-endpoint=http://"+back.Listener.Addr().String()))
	self = url.URL{Scheme: "http", Host: strings.TrimPrefix(r.otlp, "http://")}
	back.Start()

	check.Equal(t, "status", r.post("logs", oneItemOf["logs"]), http.StatusOK)
	r.logged("its own address")
	refused := false
	for i := 0; i < 1000 && !refused; i++ {
		refused = r.post("logs", "{}") == http.StatusTooManyRequests
	}
	check.Equal(t, "refused", refused, true)
	r.stop()
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"-endpoint": nil, "-rate": {"-endpoint=a:1", "-rate=0"}, "argument a:1": {"a:1"}, "WithEndpointURL": {"-endpoint=a b"},
	} {
		out, err := command(t, args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: got %v, %s", args, err, out)
		}
	}
}
