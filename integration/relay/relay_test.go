//go:build unix

// Package relay_test runs the holdfast command as users do, with real senders.
package relay_test

import (
	"bufio"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var holdfast string

// TestMain builds the command, without the race detector and its memory.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "holdfast")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	holdfast = filepath.Join(dir, "holdfast")
	if out, err := exec.Command("go", "build", "-C", "../..", "-buildvcs=false", "-o", holdfast, "./cmd/holdfast").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	m.Run()
}

type relay struct {
	cmd        *exec.Cmd
	http, grpc string // URLs
	log        chan string
}

var listening = regexp.MustCompile(`listen=(\S+)(?s:.*)grpc=(\S+)`)

func startRelay(t *testing.T, endpoint, spool string, args ...string) *relay {
	return startRelayWith(t, nil, endpoint, spool, args...)
}

// startRelayWith gives the relay those variables, and no others.
func startRelayWith(t *testing.T, env []string, endpoint, spool string, args ...string) *relay {
	args = append([]string{"relay", "--listen=0", "--grpc=0", "--page=off", "--drain=1s", "--endpoint", endpoint, "--spool", spool}, args...)
	r := &relay{cmd: exec.CommandContext(t.Context(), holdfast, args...), log: make(chan string, 1)}
	r.cmd.Env = append([]string{}, env...)
	pipe, err := r.cmd.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, r.cmd.Start())
	t.Cleanup(func() { _ = r.cmd.Wait() }) // if the test has not stopped it

	stderr, text := bufio.NewReader(pipe), ""
	for !strings.Contains(text, "msg=started") {
		line, err := stderr.ReadString('\n')
		if text += line; err != nil {
			t.Fatalf("the relay did not start: %s", text)
		}
	}
	urls := listening.FindStringSubmatch(text)
	r.http, r.grpc = urls[1], urls[2]
	go func() {
		rest, _ := io.ReadAll(stderr)
		r.log <- string(rest)
	}()
	return r
}

// stop returns what the relay has logged.
func (r *relay) stop(t *testing.T) string {
	check.NoError(t, r.cmd.Process.Signal(syscall.SIGTERM))
	text := <-r.log
	if err := r.cmd.Wait(); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return text
}

func startBackend(t *testing.T) *otlptest.Collector {
	backend, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(backend.Stop)
	return backend
}

func TestSpoolSendDeliversWhatARelayLeftWithItsTenant(t *testing.T) {
	backend, spool := startBackend(t), t.TempDir()
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	r := startRelay(t, backend.URL(), spool, "--pass-header", "X-Scope-OrgID")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.http+"/v1/logs", strings.NewReader(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`))
	check.NoError(t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "X-Scope-Orgid": {"Acme, Inc."}}
	resp, err := http.DefaultClient.Do(req)
	check.NoError(t, err)
	resp.Body.Close()
	r.stop(t)

	other := startBackend(t)
	if out, err := exec.CommandContext(t.Context(), holdfast, "spool", "send", "--endpoint", other.URL(), spool).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	other.Stop()
	check.Equal(t, "items and tenant", []any{other.Items(), other.Requests()[0].Header.Get("X-Scope-OrgID")}, []any{int64(1), "Acme, Inc."})
}

// The files name the program that wrote them, so only the real command can show this.
func TestAReleasedRelaysSpoolGoesToItsOwnBackendWithoutTheFlag(t *testing.T) {
	backend, spool := startBackend(t), t.TempDir()
	check.NoError(t, os.CopyFS(spool, os.DirFS("../../cmd/holdfast/internal/relay/testdata/spool-685f1c9")))
	env := []string{"HTTP_PROXY=" + backend.URL(), "HOLDFAST_SPOOL_DIR=" + spool, "HOLDFAST_MAX_AGE=1000000h"}
	startRelayWith(t, env, "http://second.invalid:4318", "", "--drain=1m").stop(t)
	check.Equal(t, "items at another backend", backend.Items(), 0)
	startRelayWith(t, env, "http://first.invalid:4318", "", "--drain=1m").stop(t)
	check.Equal(t, "eleven items, and the span for a gap", backend.Items(), 12)
}
