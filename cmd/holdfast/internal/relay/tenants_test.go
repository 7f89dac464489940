package relay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const orgID = "X-Scope-OrgID"

func TestATenantsHeaderOutlivesARestartAndReachesAFallback(t *testing.T) {
	down, spool := startCollector(t), t.TempDir()
	down.Always(unavailable)
	r, want := start(t, down.URL(), spool, "--pass-header", " x-scope-ORGID "), map[string]string{}
	conn := r.dial()
	for i, tenant := range []string{"acme", "Acme", "../../a b,c=%41", "", "acme", "Acme"} {
		want[fmt.Sprint("http", i)], want[fmt.Sprint("grpc", i)] = tenant, tenant
		check.Equal(t, "status", r.send(fmt.Sprint("http", i), orgID, tenant).status, 200)
		check.NoError(t, r.call(conn, fmt.Sprint("grpc", i), orgID, tenant).Err())
	}
	for _, headers := range [][]string{{orgID, "a", orgID, "b"}, {orgID, "café"}, {orgID, strings.Repeat("a", 250)}} {
		check.Equal(t, "status", r.send("refused", headers...).status, 400)
	}
	check.NoError(t, r.stop())

	fallback := startCollector(t)
	r = start(t, down.URL(), spool, "--fallback", fallback.URL())
	check.Equal(t, "status", r.send("not named", orgID, "acme").status, 200)
	want["not named"] = ""
	awaitSpans(t, fallback, orgID, want)
	check.NoError(t, r.stop())
	left, err := os.ReadDir(filepath.Join(spool, "tenants"))
	check.NoError(t, err)
	check.Equal(t, "tenants' directories", len(left), 0)
}

func TestOneTenantsTroubleIsItsOwn(t *testing.T) {
	collector := startCollector(t)
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Header.Get(orgID) == "noisy" {
			return otlptest.Throttle(time.Hour)
		}
		return otlptest.Accept()
	})
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--spool-mib=1")
	for i := 0; r.send(bulky(i), orgID, "noisy").status == 200; i++ {
		if i > 40 {
			t.Fatal("the spool never fills")
		}
	}
	check.Equal(t, "ready", r.get("/readyz").status, 200)
	check.Equal(t, "status", r.send("fresh", orgID, "quiet").status, 200)
	awaitSpans(t, collector, orgID, map[string]string{"fresh": "quiet"})
	contains(t, "the page", r.get("/?format=json").body, "relay[x-scope-orgid=noisy].traces")
}

func TestTenantsThatAreServedKeepTheirPlaces(t *testing.T) {
	collector := startCollector(t)
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=2")
	check.Equal(t, "statuses", []int{r.send("a", orgID, "a").status, r.send("b", orgID, "b").status, r.send("none").status}, []int{200, 200, 200})
	third := r.send("c", orgID, "c")
	check.Equal(t, "status", third.status, 503)
	contains(t, "the answer", third.body, "--max-tenants")
	awaitSpans(t, collector, orgID, map[string]string{"a": "a", "b": "b", "none": ""})
}

// acceptOnlyReal has the collector give every other tenant that reply.
func acceptOnlyReal(collector *otlptest.Collector, reply otlptest.Reply) {
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Header.Get(orgID) == "real" {
			return otlptest.Accept()
		}
		return reply
	})
}

// place sends a span until the tenant has a place, which takes as long as the backend
// does to refuse another.
func (r *running) place(name any, tenant string) (resp response) {
	r.Helper()
	check.Eventually(r, "a place", func() bool {
		resp = r.send(name, orgID, tenant)
		return !strings.Contains(resp.body, "--max-tenants")
	})
	return resp
}

func TestRefusedTenantsKeepNobodyOutAndLoseNothing(t *testing.T) {
	relay.SetLeastRest(t, time.Hour) // which holds up no drain
	for _, status := range check.Scale([]int{401}, []int{401, 503}, []int{400, 401, 403, 404, 429, 500, 503}) {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			collector, args, madeUp := startCollector(t), []string{"--pass-header", orgID}, 34
			if status != 401 {
				args, madeUp = append(args, "--max-tenants=2"), 4
			}
			acceptOnlyReal(collector, otlptest.Fail(status, "no such tenant"))
			r, want := start(t, collector.URL(), t.TempDir(), append(args, "--drain=1m")...), map[string]string{"real": "real"}
			for i := range madeUp {
				want[fmt.Sprint(i)] = fmt.Sprint("made-up-", i)
				check.Equal(t, "status", r.place(i, fmt.Sprint("made-up-", i)).status, 200)
			}
			check.Equal(t, "the real tenant's status", r.place("real", "real").status, 200)
			awaitSpans(t, collector, orgID, map[string]string{"real": "real"})

			collector.Always(otlptest.Accept())
			check.NoError(t, r.stop()) // which sends the closed tenants' data too
			check.Equal(t, "spans", arrived(collector, orgID), want)
		})
	}
}

func TestAClosedTenantsDataGetsItsTurn(t *testing.T) {
	relay.SetScanEvery(t, 10*time.Millisecond)
	down, collector, spool := startCollector(t), startCollector(t), t.TempDir()
	down.Always(unavailable)
	r := start(t, down.URL(), spool, "--pass-header", orgID, "--drain=0")
	for _, tenant := range []string{"a", "b", "c", "real"} {
		check.Equal(t, "status", r.send(tenant, orgID, tenant).status, 200)
	}
	check.NoError(t, r.stop())
	acceptOnlyReal(collector, otlptest.Fail(401, ""))
	start(t, collector.URL(), spool, "--max-tenants=1", "--drain=0")
	awaitSpans(t, collector, orgID, map[string]string{"real": "real"})
}

func TestATenantThatLosesItsPlaceStillWaitsForItsHint(t *testing.T) {
	relay.SetScanEvery(t, time.Millisecond)
	relay.SetLeastRest(t, 0)
	relay.SetIdleAfter(t, 0)
	collector := startCollector(t)
	acceptOnlyReal(collector, otlptest.Throttle(5*time.Minute))
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=1", "--drain=1m")
	check.Equal(t, "statuses", []int{r.place("first", "noisy").status, r.place("real", "real").status}, []int{200, 200})
	again := r.send("second", orgID, "noisy")
	wait, _ := strconv.Atoi(again.header.Get("Retry-After"))
	check.Equal(t, "status, and a wait of minutes", []any{again.status, wait > 120}, []any{503, true})
	awaitSpans(t, collector, orgID, map[string]string{"real": "real"})
	check.NoError(t, r.stop())
	check.Equal(t, "requests", len(collector.Requests()), 2)
	contains(t, "the log", r.logged(), "untried_tenants=1")
}

func TestABadVariableIsLoggedOnce(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "rar")
	t.Setenv("OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", "soon")
	t.Setenv("HOLDFAST_SPOOL_BYTES", "plenty")
	r := start(t, startCollector(t).URL(), t.TempDir(), "--pass-header", orgID)
	check.Equal(t, "status", r.send("a", orgID, "a").status, 200)
	for _, name := range []string{"OTLP_COMPRESSION", "LOGS_TIMEOUT", "HOLDFAST_SPOOL_BYTES"} {
		check.Equal(t, "lines on "+name, strings.Count(r.logged(), name), 1)
	}
}

func TestATenantThatComesBackStillShowsItsLosses(t *testing.T) {
	relay.SetIdleAfter(t, 0)
	relay.SetLeastRest(t, 0)
	collector := startCollector(t)
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).Name() == "bad" {
			return otlptest.Partial(1, "bad span")
		}
		return otlptest.Accept()
	})
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=1")
	for _, request := range [][2]string{{"bad", "a"}, {"good", "b"}, {"bad", "a"}, {"good", "b"}, {"good", "a"}} {
		check.Eventually(t, "a place", func() bool { return r.send(request[0], orgID, request[1]).status != 503 })
	}
	contains(t, "the page", r.get("/?format=text").body, "2 items lost, the last", "2 items rejected")
}

func TestATenantThatOnlyTheOtherRelaySawIsTakenOver(t *testing.T) {
	down, collector, spool := startCollector(t), startCollector(t), t.TempDir()
	down.Always(unavailable)
	start(t, collector.URL(), spool)
	old := start(t, down.URL(), spool, "--pass-header", orgID)
	check.Equal(t, "status", old.send("late", orgID, "acme").status, 200)
	check.NoError(t, old.stop())
	awaitSpans(t, collector, orgID, map[string]string{"late": "acme"})
}
