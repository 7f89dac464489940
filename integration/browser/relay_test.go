package browser_test

import (
	"bufio"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// startRelay runs the command, and returns the URLs of its page and its receiver.
func startRelay(t *testing.T, endpoint string, env ...string) (page, receiver string) {
	command := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-C", "../..", "-buildvcs=false", "-o", command, "./cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	relay := exec.CommandContext(t.Context(), command, "relay", "--listen=0", "--grpc=off", "--page=0", "--endpoint", endpoint, "--spool", t.TempDir())
	relay.Env = env
	log, err := relay.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, relay.Start())
	t.Cleanup(func() { _ = relay.Wait() })

	urls := map[string]string{}
	for lines := bufio.NewReader(log); urls["page"] == "" || urls["listen"] == ""; {
		line, err := lines.ReadString('\n')
		check.NoError(t, err)
		for word := range strings.FieldsSeq(line) {
			name, url, _ := strings.Cut(word, "=")
			urls[name] = url
		}
	}
	return urls["page"], urls["listen"]
}

func TestRelaySpeaksToOperators(t *testing.T) {
	t.Parallel()
	p, backend := newTab(t), startBackend(t)
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "busy"))
	page, receiver := startRelay(t, backend.URL(), "HOLDFAST_MAX_AGE=1s")
	goAdvice := regexp.MustCompile(`With[A-Z]\w+|\w\(\w*[,)]`)

	p.do(chromedp.Navigate(page))
	p.shows("#quiet", "Nothing has been sent yet.")
	p.shows("#others", "relay.listen", "relay.logs")
	check.Equal(t, "cards", p.text(".card"), "")
	check.Equal(t, "advice on code", goAdvice.FindString(eval[string](p, "document.body.innerText")), "")

	resp, err := http.Post(receiver+"/v1/logs", "application/json", strings.NewReader(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`))
	check.NoError(t, err)
	resp.Body.Close()
	p.shows(".loss", "1 item dropped", "(see HOLDFAST_MAX_AGE)")
	p.choose("#range", "all")
	p.click(".call[data-outcome=dropped]")
	p.shows("#detail", "HOLDFAST_MAX_AGE")
	check.Equal(t, "advice on code", goAdvice.FindString(eval[string](p, "document.body.innerText")), "")
}
