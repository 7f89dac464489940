package spoolcmd_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestSendLeavesALiveProgramsData(t *testing.T) {
	eachMode(t, func(t *testing.T, shared bool) {
		dir, c := t.TempDir(), clitest.Collector(t)
		live := start(t, filepath.Join(dir, "traces"), shared, 1)
		live.spool("live")
		ended := start(t, filepath.Join(dir, "traces"), true, 1)
		ended.spool("left")
		ended.exit()
		send(t, c, dir).Exits(1).Complains("a running program").Prints("1 spans delivered, 1 still in the spool")
		check.Equal(t, "delivered", accepted(c), []string{"left"})
		live.exit()
		send(t, c, dir).Exits(0)
		check.Equal(t, "delivered", accepted(c), []string{"left", "live"})
	})
}

func TestNobodyTakesWhatIsBeingSent(t *testing.T) {
	dir, c := leftBehind(t, "a"), clitest.Collector(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	c.Decide(func(otlptest.Request) otlptest.Reply { close(arrived); <-release; return otlptest.Accept() })
	var wg sync.WaitGroup
	wg.Go(func() { send(t, c, dir).Exits(0) })
	<-arrived
	_, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpointURL(c.URL()), otlp.WithSpool(dir))
	check.ErrorIs(t, err, otlp.ErrSpoolLocked)
	close(release)
	wg.Wait()
}

func TestSendRemovesOnlyWhatArrived(t *testing.T) {
	dir, c := leftBehind(t, "a", "bad", "b", "partly", "c"), clitest.Collector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=s3cret")
	// Limits that would make an exporter drop it all.
	t.Setenv("HOLDFAST_MAX_AGE", "1ms")
	t.Setenv("HOLDFAST_QUEUE_BYTES", "1 B")
	t.Setenv("HOLDFAST_SPOOL_DIR", dir)
	c.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting"))
	c.Decide(func(r otlptest.Request) otlptest.Reply {
		switch names := namesIn(r.Traces); {
		case slices.Contains(names, "bad"):
			return otlptest.Fail(http.StatusBadRequest, "not with s3cret\x1b")
		case slices.Contains(names, "partly"):
			return otlptest.Partial(1, "too old")
		}
		return otlptest.Accept()
	})
	send(t, c, dir).Exits(1).Prints("3 spans delivered, 2 still").Complains("; retrying", "not with [redacted]", "too old").Hides("s3cret", "\x1b")
	check.Equal(t, "left", cat(t, dir), []string{"bad", "partly"})
	check.Equal(t, "delivered", accepted(c), []string{"a", "b", "c", "partly"})

	// An exporter agrees on what is left.
	again := clitest.Collector(t)
	t.Setenv("HOLDFAST_QUEUE_BYTES", "")
	exp, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpointURL(again.URL()), otlp.WithSpool(dir), otlp.WithMaxAge(time.Since(born)+time.Hour))
	check.NoError(t, err)
	check.NoError(t, exp.Shutdown(t.Context()))
	check.Equal(t, "delivered by an exporter", accepted(again), []string{"bad", "partly"})
}

func TestSendSplitsWhatIsTooLarge(t *testing.T) {
	dir, c := t.TempDir(), clitest.Collector(t)
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	p.spool("a", "b", "c")
	p.exit()
	c.Script(otlptest.Fail(http.StatusRequestEntityTooLarge, "no"))
	send(t, c, dir).Exits(0)
	check.Equal(t, "delivered", accepted(c), []string{"a", "b", "c"})
}

func TestStrictRetriesPassOverABatchThatAlwaysFails(t *testing.T) {
	dir, c := leftBehind(t, "a", "b"), clitest.Collector(t)
	t.Setenv("HOLDFAST_STRICT_RETRIES", "true")
	c.Decide(func(r otlptest.Request) otlptest.Reply {
		if namesIn(r.Traces)[0] == "a" {
			return otlptest.Fail(http.StatusInternalServerError, "oops")
		}
		return otlptest.Accept()
	})
	send(t, c, dir).Exits(1).Complains("oops")
	check.Equal(t, "left", cat(t, dir), []string{"a"})
}

func TestSendKeepsMetricsInOrder(t *testing.T) {
	dir, c := t.TempDir(), clitest.Collector(t)
	p := start(t, filepath.Join(dir, "metrics"), false, 1)
	var want, got []int64
	for i := range int64(40) {
		data := pmetric.NewMetrics()
		data.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty().SetEmptyGauge().DataPoints().AppendEmpty().SetIntValue(i)
		request, err := new(pmetric.ProtoMarshaler).MarshalMetrics(data)
		check.NoError(t, err)
		p.write(request, 1)
		want = append(want, i)
	}
	p.exit()
	send(t, c, dir).Exits(0)
	for _, r := range c.Requests() {
		got = append(got, r.Metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).Gauge().DataPoints().At(0).IntValue())
	}
	check.Equal(t, "order", got, want)
}

func TestSendGivesUpAndKeepsEverything(t *testing.T) {
	dir, c := leftBehind(t, "a", "b"), clitest.Collector(t)
	c.Always(otlptest.Fail(http.StatusUnauthorized, "who are you"))
	send(t, c, dir, "--patience", "50 ms").Exits(1).Complains("gave up after 50ms")
	check.Equal(t, "left", cat(t, dir), []string{"a", "b"})
}

func TestWebPageIsNoDelivery(t *testing.T) {
	dir := leftBehind(t, "a")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 {
			cancel()
		}
		fmt.Fprint(w, "<!doctype html><html>")
	}))
	defer server.Close()
	clitest.RunContext(ctx, t, "spool", "send", dir, "--endpoint", server.URL).Exits(1).Complains("web page", "interrupted")
	check.Equal(t, "left", cat(t, dir), []string{"a"})
}

func TestSendRejected(t *testing.T) {
	dir, c := t.TempDir(), clitest.Collector(t)
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	p.spool("waiting")
	p.reject("no", "x")
	send(t, c, "--rejected", dir).Exits(0)
	// The program goes on writing to the same file.
	p.reject("no", "y")
	check.Equal(t, "files", len(glob(t, dir, "traces", "rejected", "*.v2")), 1)
	check.Equal(t, "left", cat(t, "--rejected", dir), []string{"y"})
	p.exit()
	send(t, c, "--rejected", dir).Exits(0)
	check.Equal(t, "delivered", accepted(c), []string{"x", "y"})
	check.Equal(t, "files but the receipt", glob(t, dir, "traces", "rejected", "*.v2*"), glob(t, dir, "traces", "rejected", "*.v2.sent"))
	check.Equal(t, "waiting", cat(t, dir), []string{"waiting"})
}

func TestThePlaceholderIsNoEndpoint(t *testing.T) {
	for _, placeholder := range []string{"URL", "<url>"} {
		clitest.Run(t, "spool", "send", "--endpoint", placeholder, t.TempDir()).Exits(2).Complains("in place of")
	}
}

func TestTenantsKeepTheirHeaders(t *testing.T) {
	dir, c := leftBehind(t, "nobody"), clitest.Collector(t)
	for name, id := range map[string]string{"Acme Inc": "x-region=eu,x-scope-orgid=%41cme%20%49nc", "b": "x-scope-orgid=b", "c": "x-scope-orgid=c"} {
		p := start(t, filepath.Join(dir, "tenants", id, "traces"), true, 2)
		p.spool(name)
		p.exit()
	}
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Scope-OrgID=nobody")
	clitest.Run(t, "spool", "ls", dir).Exits(0).Prints("TENANT", "x-region=eu,x-scope-orgid=Acme Inc")
	send(t, c, filepath.Join(dir, "tenants", "x-scope-orgid=b", "traces")).Exits(0)
	check.Equal(t, "one tenant", accepted(c), []string{"b"})
	check.Equal(t, "the tenants", cat(t, filepath.Join(dir, "tenants")), []string{"Acme Inc", "c"})
	send(t, c, dir).Exits(0).Prints("traces of x-scope-orgid=c: 1 spans delivered")
	check.Equal(t, "all", accepted(c), []string{"Acme Inc", "b", "c", "nobody"})
	for _, r := range c.Requests() {
		check.Equal(t, "the tenant's data", namesIn(r.Traces), r.Header.Values("X-Scope-OrgID"))
	}

	start(t, filepath.Join(dir, "tenants", "renamed", "traces"), true, 2).spool("whose")
	send(t, c, dir).Exits(1).Complains("not a tenant's headers")
}

func TestSeveralMarksAreNotMixedUnasked(t *testing.T) {
	dir, c := t.TempDir(), clitest.Collector(t)
	for i, name := range []string{"a", "b", "c"} {
		p := start(t, filepath.Join(dir, "traces"), true, byte(0xa0+i))
		p.spool(name)
		p.exit()
	}
	send(t, c, dir).Exits(2).Complains("3 different endpoints", "a10000000000")
	send(t, c, dir, "--mark", "ff0000000000").Exits(1).Complains("no data with that mark")
	send(t, c, dir, "--mark", "A10000000000").Exits(0)
	check.Equal(t, "one mark", accepted(c), []string{"b"})
	send(t, c, dir, "--mark=all").Exits(0)
	check.Equal(t, "all", accepted(c), []string{"a", "b", "c"})
}

func TestSendNeedsSoundSettings(t *testing.T) {
	dir, c := leftBehind(t, "a"), clitest.Collector(t)
	// With no data readable, not even a broken guard could send to the default endpoint.
	unreadable := leftBehind(t)
	check.NoError(t, os.WriteFile(filepath.Join(unreadable, "traces", "1.v3"), nil, 0o600))
	clitest.Run(t, "spool", "send", unreadable).Exits(2).Complains("name the backend")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-scope-orgid: acme")
	send(t, c, dir).Exits(1).Complains("nothing is sent", "OTEL_EXPORTER_OTLP_HEADERS")
	check.Equal(t, "requests", len(c.Requests()), 0)
}
