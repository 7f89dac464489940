package relay_test

import (
	"fmt"
	"os"
	"path/filepath"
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

func TestTenantsAreBoundedAndOnlyAnIdleOneGivesWay(t *testing.T) {
	relay.SetIdleAfter(t, 0)
	collector := startCollector(t)
	collector.Always(unavailable)
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=2")
	check.Equal(t, "statuses", []int{r.send("a", orgID, "a").status, r.send("b", orgID, "b").status, r.send("none").status}, []int{200, 200, 200})
	third := r.send("c", orgID, "c")
	check.Equal(t, "status", third.status, 503)
	contains(t, "the answer", third.body, "--max-tenants")

	collector.Always(otlptest.Accept())
	check.Eventually(t, "a place", func() bool { return r.send("c", orgID, "c").status == 200 })
	awaitSpans(t, collector, orgID, map[string]string{"a": "a", "b": "b", "c": "c", "none": ""})
}

func TestATenantThatComesBackStillShowsItsLosses(t *testing.T) {
	relay.SetIdleAfter(t, 0)
	collector := startCollector(t)
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if req.Traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).Name() == "bad" {
			return otlptest.Fail(400, "bad span")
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
