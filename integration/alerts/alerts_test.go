// Package alerts_test checks docs/alerts.yml against what OpenTelemetry's
// Prometheus exporter exposes during an outage.
package alerts_test

import (
	"crypto/rand"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.yaml.in/yaml/v3"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const (
	rulesFile   = "../../docs/alerts.yml"
	scrapeEvery = 15 * time.Second

	outageBegins = 5 * time.Minute
	outageEnds   = 30 * time.Minute
	runEnds      = 45 * time.Minute
)

type rule struct {
	Alert, Expr string
	For         time.Duration
	Annotations map[string]string
}

func readRules(t *testing.T) []rule {
	text, err := os.ReadFile(rulesFile)
	check.NoError(t, err)
	var file struct{ Groups []struct{ Rules []rule } }
	check.NoError(t, yaml.Unmarshal(text, &file))
	check.Equal(t, "rules", len(file.Groups[0].Rules), 4)
	return file.Groups[0].Rules
}

// scrapeAnOutage returns the samples of each scrape of a program whose queue
// holds about a quarter of an hour.
func scrapeAnOutage(t *testing.T) (scrapes [][]string) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	check.InBubble(t, func(t *testing.T) {
		collector, err := otlptest.Start(otlptest.InMemory(), otlptest.CountOnly())
		check.NoError(t, err)
		defer collector.Stop()
		mux := http.NewServeMux()
		exp, err := exposed(t.Context(), mux, otlp.WithEndpoint("http://collector"), otlp.WithQueueBytes(1<<20),
			otlp.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: collector.Dial}}))
		check.NoError(t, err)
		provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(exp)))

		for at := time.Duration(0); at <= runEnds; at += scrapeEvery {
			switch at {
			case outageBegins:
				collector.Always(otlptest.Fail(http.StatusServiceUnavailable, ""))
			case outageEnds:
				collector.Always(otlptest.Accept())
			}
			page := httptest.NewRecorder()
			mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			lines := strings.Split(strings.TrimSpace(page.Body.String()), "\n")
			scrapes = append(scrapes, slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") }))

			noise := make([]byte, 16<<10) // which does not compress
			_, _ = rand.Read(noise)
			var record log.Record
			record.SetBody(attribute.ByteSliceValue(noise))
			provider.Logger("shop").Emit(t.Context(), record)
			time.Sleep(scrapeEvery)
		}
		check.NoError(t, provider.Shutdown(t.Context()))
	})
	return scrapes
}

func TestTheRulesUseOnlyNamesThatAreExposedFromTheStart(t *testing.T) {
	name := regexp.MustCompile(`\b(holdfast|otel)_\w+`)
	exposed := map[string]bool{}
	for _, line := range scrapeAnOutage(t)[0] {
		for _, found := range name.FindAllString(line, -1) {
			exposed[found] = true
		}
	}
	for _, r := range readRules(t) {
		check.Equal(t, r.Alert+" uses a metric", name.MatchString(r.Expr), true)
		for _, used := range name.FindAllString(strings.Join(append(slices.Collect(maps.Values(r.Annotations)), r.Expr), " "), -1) {
			if !exposed[used] {
				t.Errorf("%s uses %s, which is not among %v", r.Alert, used, slices.Sorted(maps.Keys(exposed)))
			}
		}
	}
}
