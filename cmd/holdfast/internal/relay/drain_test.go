package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// sendEachSignal sends three items for each tenant.
func (r *running) sendEachSignal(tenants ...string) {
	for _, tenant := range tenants {
		for path, body := range map[string]string{
			"/v1/traces":  spanNamed(tenant),
			"/v1/metrics": `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"m","gauge":{"dataPoints":[{"asInt":1}]}}]}]}]}`,
			"/v1/logs":    `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`,
		} {
			check.Equal(r, "status", r.do(http.MethodPost, r.listen+path, body, orgID, tenant).status, 200)
		}
	}
}

// beginStop returns once the relay is stopping. Call wait for its end.
func (r *running) beginStop() (wait func()) {
	var stopping sync.WaitGroup
	stopping.Go(func() { _ = r.stop() }) // the cleanup checks the error
	check.Eventually(r, "the stop to begin", func() bool { return strings.Contains(r.logged(), "msg=stopping") })
	return stopping.Wait
}

// An hour would outlast the test, so each of these also shows that a drain ends early.
func TestADrainOutlastsAFaultAndEndsWhenNothingIsLeft(t *testing.T) {
	for name, fault := range map[string]otlptest.Reply{
		"503": unavailable, "Retry-After": otlptest.Throttle(time.Second), "401": otlptest.Fail(401, ""), "reset": otlptest.Reset(),
	} {
		t.Run(name, func(t *testing.T) {
			collector := startCollector(t)
			collector.Always(fault)
			r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--drain= 1 Hour")
			r.sendEachSignal("", "a", "b")
			wait, before := r.beginStop(), len(collector.Requests())
			check.Eventually(t, "failures during the drain", func() bool { return len(collector.Requests()) >= before+9 })
			check.Equal(t, "ready and healthy", []int{r.get("/readyz").status, r.get("/healthz").status}, []int{503, 200})
			collector.Always(otlptest.Accept())
			wait()
			check.Equal(t, "lines on what remains", strings.Count(r.logged(), "remains"), 0)
			check.Equal(t, "queues that were emptied", strings.Count(r.logged(), "delivered=1 spooled=0"), 9)
		})
	}
}

func TestADrainUsesAllOfItsTimeAndSaysWhatRemains(t *testing.T) {
	collector, dir := startCollector(t), t.TempDir()
	var stopping atomic.Bool
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if stopping.Load() && req.Header.Get(orgID) == "b" && req.Logs.LogRecordCount() > 0 {
			return otlptest.Accept()
		}
		return unavailable
	})
	const drain = 2 * time.Second
	r := start(t, collector.URL(), dir, "--pass-header", orgID, "--drain", drain.String())
	r.sendEachSignal("", "a", "b")
	began := time.Now()
	wait := r.beginStop()
	stopping.Store(true)
	wait()
	check.Equal(t, "it took the whole time", time.Since(began) >= drain, true)
	contains(t, "the log", r.logged(), "data remains in the spool", dir, "items=8 untried_tenants=0")
}

// withClosedTenants starts a relay with room for one tenant, on a spool in which each of
// n has a span. Its backend refuses everything until the caller says otherwise.
func withClosedTenants(t *testing.T, n int, drain string) (*running, *otlptest.Collector) {
	collector, spool := startCollector(t), t.TempDir()
	collector.Always(unavailable)
	r := start(t, collector.URL(), spool, "--pass-header", orgID, "--drain=0")
	for i := range n {
		check.Equal(t, "status", r.send(i, orgID, fmt.Sprint(i)).status, 200)
	}
	check.NoError(t, r.stop())
	return start(t, collector.URL(), spool, "--max-tenants=1", "--drain", drain), collector
}

func TestADrainWaitsForAnAnswerThatOutlastsATenantsShare(t *testing.T) {
	r, collector := withClosedTenants(t, 30, "10s")
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if tenant := req.Header.Get(orgID); tenant == "0" || tenant == "1" { // of which one may be open
			return otlptest.Accept().After(450 * time.Millisecond)
		}
		return otlptest.Accept()
	})
	check.NoError(t, r.stop())
	check.Equal(t, "lines on what remains", strings.Count(r.logged(), "remains"), 0)
	check.Equal(t, "tenants whose span arrived", len(arrived(collector, orgID)), 30)
}

func TestADrainComesBackToATenantThatWasRefused(t *testing.T) {
	r, collector := withClosedTenants(t, 25, "10s")
	wait := r.beginStop()
	check.Eventually(t, "a tenant to give way", func() bool {
		_, since, _ := strings.Cut(r.logged(), "msg=stopping")
		return strings.Contains(since, "spooled=1")
	})
	collector.Always(otlptest.Accept())
	wait()
	check.Equal(t, "lines on what remains", strings.Count(r.logged(), "remains"), 0)
	check.Equal(t, "tenants whose span arrived", len(arrived(collector, orgID)), 25)
}

func TestADrainCountsEachRefusedTenantOnce(t *testing.T) {
	r, _ := withClosedTenants(t, 3, "500ms")
	check.NoError(t, r.stop())
	var items, untried int
	_, err := fmt.Sscanf(r.logged()[strings.LastIndex(r.logged(), " items="):], " items=%d untried_tenants=%d", &items, &untried)
	check.NoError(t, err)
	check.Equal(t, "items and untried tenants", items+untried, 3)
}
