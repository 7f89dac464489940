package alerts_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// TestPrometheusFiresEachAlertInAnOutageAndOnlyThen has a real Prometheus load
// the rules, and evaluate them over a run that is dated back to end now.
func TestPrometheusFiresEachAlertInAnOutageAndOnlyThen(t *testing.T) {
	program, err := exec.LookPath("../../bin/prometheus")
	if err != nil {
		t.Skip("needs Prometheus: make bin/prometheus")
	}
	scrapes, began := scrapeAnOutage(t), time.Now().Add(-runEnds).Truncate(scrapeEvery)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for i, samples := range scrapes {
			for _, sample := range samples {
				fmt.Fprintln(w, sample, began.Add(time.Duration(i)*scrapeEvery).UnixMilli())
			}
		}
	}))
	defer target.Close()
	api := startPrometheus(t, program, target.Listener.Addr().String())
	check.Eventually(t, "the scrape", func() bool {
		holds, _ := api.holds("holdfast_export_lost_total", began.Add(runEnds)) // it may not be ready yet
		return holds
	})

	firstFired := map[string]time.Duration{}
	for _, r := range readRules(t) {
		var held time.Duration
		for at := time.Duration(0); at <= runEnds; at += scrapeEvery {
			holds, err := api.holds(r.Expr, began.Add(at))
			check.NoError(t, err)
			if held += scrapeEvery; !holds {
				held = 0
			}
			if held > r.For && firstFired[r.Alert] == 0 {
				firstFired[r.Alert] = at
			}
		}
		if at := firstFired[r.Alert]; at <= outageBegins || at > outageEnds || held > 0 {
			t.Errorf("%s first fired at %v, and at the end had held for %v", r.Alert, at, held)
		}
	}
	t.Log("first fired:", firstFired)
	check.Equal(t, "the warning comes five minutes before the loss", firstFired["HoldfastLosingData"]-firstFired["HoldfastQueueFullSoon"] >= 5*time.Minute, true)
}

// prometheusAPI is a server's address.
type prometheusAPI string

var listening = regexp.MustCompile(`Listening on.* address=(127\.0\.0\.1:\d+)\s`)

func startPrometheus(t *testing.T, program, target string) prometheusAPI {
	dir := t.TempDir()
	rules, err := filepath.Abs(rulesFile)
	check.NoError(t, err)
	config := filepath.Join(dir, "prometheus.yml")
	check.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"{rule_files: [%q], scrape_configs: [{job_name: shop, scrape_interval: 5s, static_configs: [{targets: [%q]}]}]}", rules, target), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	check.NoError(t, err)
	defer log.Close()

	cmd := exec.CommandContext(t.Context(), program, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	cmd.Stderr = log
	check.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it is killed when the test's context ends
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s", text)
		}
	})
	var address [][]byte
	check.Eventually(t, "Prometheus to listen", func() bool {
		text, _ := os.ReadFile(log.Name())
		address = listening.FindSubmatch(text)
		return address != nil
	})
	return prometheusAPI(address[1])
}

// holds reports whether expr has a result at that time.
func (api prometheusAPI) holds(expr string, at time.Time) (bool, error) {
	resp, err := http.PostForm("http://"+string(api)+"/api/v1/query", url.Values{"query": {expr}, "time": {at.Format(time.RFC3339)}})
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []any }
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || answer.Error != "" {
		return false, errors.Join(fmt.Errorf("%s: %s", resp.Status, answer.Error), err)
	}
	return len(answer.Data.Result) > 0, nil
}
