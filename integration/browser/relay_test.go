package browser_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A relay is the command, as a process of its own.
type relay struct {
	t *testing.T
	// page and receiver are URLs.
	page, receiver string
	stop           func()
}

func startRelay(t *testing.T, env []string, args ...string) *relay {
	ctx, cancel := context.WithCancel(t.Context())
	process := exec.CommandContext(ctx, command(t), append([]string{"relay", "--listen=0", "--grpc=off", "--page=0", "--drain=0"}, args...)...)
	process.Env, process.Cancel = append([]string{}, env...), func() error { return process.Process.Signal(os.Interrupt) }
	log, err := process.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, process.Start())

	urls, lines := map[string]string{}, bufio.NewReader(log)
	for urls["page"] == "" || urls["listen"] == "" {
		line, err := lines.ReadString('\n')
		check.NoError(t, err)
		for word := range strings.FieldsSeq(line) {
			name, url, _ := strings.Cut(word, "=")
			urls[name] = url
		}
	}
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(io.Discard, lines) })
	r := &relay{t, urls["page"], urls["listen"], sync.OnceFunc(func() {
		cancel()
		reading.Wait()
		_ = process.Wait()
	})}
	t.Cleanup(r.stop)
	return r
}

const tenantHeader = "X-Scope-OrgID"

// send posts n log records with that body, and returns the status. The tenant may be empty.
func (r *relay) send(tenant, body string, n int) int {
	records := slices.Repeat([]string{fmt.Sprintf(`{"body":{"stringValue":%q}}`, body)}, n)
	req, _ := http.NewRequest(http.MethodPost, r.receiver+"/v1/logs",
		strings.NewReader(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[`+strings.Join(records, ",")+`]}]}]}`))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(tenantHeader, tenant)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

// bodies counts the log records that the backend has accepted, by tenant and body.
func bodies(backend *otlptest.Collector) map[string]int {
	counts := map[string]int{}
	for _, req := range backend.Requests() {
		for _, body := range bodiesIn(req) {
			if req.Accepted {
				counts[req.Header.Get(tenantHeader)+"/"+body]++
			}
		}
	}
	return counts
}

func bodiesIn(req otlptest.Request) (bodies []string) {
	for _, resource := range req.Logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				bodies = append(bodies, record.Body().Str())
			}
		}
	}
	return bodies
}

// runCommand gives a shell the command in the row that has that text.
func (p *tab) runCommand(row string, env ...string) {
	p.t.Helper()
	line := eval[string](p, `[...document.querySelectorAll(".loss:has(code)")].find((e) => e.textContent.includes(%q)).querySelector("code").textContent`, row)
	shell := exec.CommandContext(p.t.Context(), "/bin/sh", "-c", line)
	shell.Env = append([]string{"PATH=" + filepath.Dir(command(p.t))}, env...)
	if out, err := shell.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

func TestRelaySpeaksToOperators(t *testing.T) {
	t.Parallel()
	p, backend := newTab(t), startBackend(t)
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "busy"))
	r := startRelay(t, []string{"HOLDFAST_MAX_AGE=1s"}, "--endpoint", backend.URL(), "--spool", t.TempDir())
	goAdvice := regexp.MustCompile(`With[A-Z]\w+|\w\(\w*[,)]`)

	p.do(chromedp.Navigate(r.page))
	p.shows("#quiet", "Nothing has been sent yet.")
	p.shows("#others", "relay.listen", "relay.logs")
	check.Equal(t, "cards", p.text(".card"), "")
	p.photograph("healthy relay")
	check.Equal(t, "advice on code", goAdvice.FindString(eval[string](p, "document.body.innerText")), "")

	r.send("", "old", 1)
	p.shows(".loss", "1 item dropped", "(see HOLDFAST_MAX_AGE)")
	p.choose("#range", "all")
	p.click(".call[data-outcome=dropped]")
	p.shows("#detail", "HOLDFAST_MAX_AGE")
	check.Equal(t, "advice on code", goAdvice.FindString(eval[string](p, "document.body.innerText")), "")
}

func TestDataSetAsideAfterARestart(t *testing.T) {
	t.Parallel()
	p, backend, other := newTab(t), startBackend(t), startBackend(t)
	backend.Decide(func(req otlptest.Request) otlptest.Reply {
		for _, body := range bodiesIn(req) {
			if problem, bad := strings.CutPrefix(body, "bad: "); bad {
				return otlptest.Fail(http.StatusBadRequest, "the line is "+problem)
			}
		}
		return otlptest.Accept()
	})
	token := []string{"OTEL_EXPORTER_OTLP_HEADERS=authorization=s3cret"}
	args := []string{"--endpoint", backend.URL(), "--fallback", other.URL(), "--spool", filepath.Join(t.TempDir(), "my spool"), "--pass-header", tenantHeader}
	r := startRelay(t, token, args...)
	stop := repeat(t, 100*time.Millisecond, func() {
		for _, tenant := range []string{"", "acme", "Big Co"} {
			r.send(tenant, "good", 1)
		}
	})
	r.send("", "bad: too long", 2)
	r.send("acme", "bad: too long", 3)
	r.send("acme", "bad: too old", 4)
	r.send("Big Co", "bad: empty", 5)
	p.do(chromedp.Navigate(r.page))
	p.shows("#headline", "14 items lost", "14 items on disk")
	stop()

	t.Log("some of it is sent in the run that lost it")
	backend.Always(otlptest.Accept())
	p.click("#losses [data-action=expand], #headline")
	p.runCommand("2 rejected items set aside", token...)
	p.shows("#headline", "12 items lost", "12 items on disk")
	p.shows(".loss.idle", "2 items rejected, and sent again")
	p.shows(".loss.good", "2 rejected items sent again, and delivered")
	p.photograph("sent again")

	t.Log("the rest is listed after a restart, though its tenants are closed")
	r.stop()
	p.do(chromedp.Navigate(startRelay(t, token, args...).page))
	p.shows("#headline.unsure", "12 items on disk, not being sent.")
	p.shows(".loss", "7 rejected items set aside", "acme", "3 ×", "too long", "4 ×", "too old", "First set OTEL_EXPORTER_OTLP_HEADERS with authorization.")
	p.shows(".loss", "5 rejected items set aside", "Big Co", "HTTP 400", "the line is empty")
	check.Equal(t, "the token is shown", strings.Contains(p.text("body"), "s3cret"), false)
	p.photograph("set aside")

	p.runCommand("Big Co", token...)
	got := bodies(backend)
	check.Equal(t, "sent", []int{got["/bad: too long"], got["Big Co/bad: empty"], got["acme/bad: too long"]}, []int{2, 5, 0})
	p.shows("#headline", " 7 items on disk")
	p.shows(".loss.good", "5 rejected items sent again", "Big Co")
}

func TestAClosedTenantsData(t *testing.T) {
	t.Parallel()
	p, backend := newTab(t), startBackend(t)
	backend.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Header.Get(tenantHeader) == "acme" {
			return otlptest.Fail(http.StatusUnauthorized, "no such tenant")
		}
		return otlptest.Accept()
	})
	r := startRelay(t, nil, "--endpoint", backend.URL(), "--spool", t.TempDir(), "--pass-header", tenantHeader, "--max-tenants=1")
	p.do(chromedp.Navigate(r.page))
	r.send("acme", "waiting", 6)
	p.shows("#headline", "Failing", "acme")
	repeat(t, 200*time.Millisecond, func() { r.send("busy", "good", 1) })
	p.shows(".loss", "6 items stranded", "acme", "its tenant is closed")
	p.shows("#headline", "6 items on disk, not being sent.")
	p.photograph("closed tenant")

	backend.Always(otlptest.Accept())
	p.runCommand("6 items stranded")
	check.Equal(t, "sent", bodies(backend)["acme/waiting"], 6)
	p.until(`!document.body.innerText.includes("on disk, not being sent") && !byId("losses").innerText.includes("stranded")`)
}

func TestAFullSpoolsRefusalsStayInSight(t *testing.T) {
	t.Parallel()
	p, backend := newTab(t), startBackend(t)
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	r := startRelay(t, nil, "--endpoint", backend.URL(), "--spool", t.TempDir(), "--spool-mib=1")
	check.Eventually(t, "a refusal", func() bool {
		var noise strings.Builder
		for range 2000 {
			noise.WriteString(rand.Text())
		}
		return r.send("", noise.String(), 3) == http.StatusServiceUnavailable
	})
	backend.Always(otlptest.Accept())
	p.do(chromedp.Navigate(r.page))
	p.shows("#headline", "Nothing is failing. 1 request refused, with 3 items, the last")
	p.shows(".loss", "1 request refused, with 3 items", "the spool is full")
	p.photograph("refusals")
}

func TestABackendThatRefusesAnyData(t *testing.T) {
	t.Parallel()
	p, backend := newTab(t), startBackend(t)
	backend.Always(otlptest.Fail(http.StatusBadRequest, "no such project"))
	r := startRelay(t, nil, "--endpoint", backend.URL(), "--spool", t.TempDir())
	r.send("", "good", 4)
	p.do(chromedp.Navigate(r.page))
	p.shows("#headline", "Failing: relay.logs", "Nothing is lost: 4 items queued.")
	p.showsAtOnce("relay.logs", "Next try in", "to "+backend.Addr(), "the data is not at fault")
	p.photograph("refuses all")
}
