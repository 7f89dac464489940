package relay_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// spaceOf returns what the files under dir take of a disk.
func spaceOf(dir string) (space int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				space += spool.Blocks(info.Size())
			}
		}
		return nil
	})
	return space
}

func wantWithinAMiB(t *testing.T, dir string) {
	t.Helper()
	if space := spaceOf(dir); space > 1<<20 {
		t.Fatalf("the spool takes %d bytes", space)
	}
}

func TestTheWholeSpoolHasOneLimitAndAFullOneStillServesARealTenant(t *testing.T) {
	relay.SetLeastRest(t, 0)
	collector, dir := startCollector(t), t.TempDir()
	acceptOnlyReal(collector, otlptest.Fail(401, ""))
	want, args := map[string]string{}, []string{"--pass-header", orgID, "--max-tenants=2", "--spool-mib=1", "--drain=0"}
	for run := range 2 { // the second finds the first one's tenants closed
		r := start(t, collector.URL(), dir, args...)
		for i := range check.Scale(4, 6, 50) {
			tenant := fmt.Sprint("made-up-", run, i)
			for r.place(bulky(len(want)), tenant).status == 200 {
				want[bulky(len(want))] = tenant
				wantWithinAMiB(t, dir)
			}
		}
		check.Equal(t, "most of the limit is used", spaceOf(dir) > 700<<10, true)
		check.Eventually(t, "the real tenant to be served", func() bool { return r.send(bulky(200+run), orgID, "real").status == 200 })
		check.Equal(t, "ready", r.get("/readyz").status, 200)
		want[bulky(200+run)] = "real"
		check.NoError(t, r.stop())
	}
	collector.Always(otlptest.Accept())
	check.NoError(t, start(t, collector.URL(), dir, append(args, "--drain=1m")...).stop())
	awaitSpans(t, collector, orgID, want)
}

func TestOneSignalLeavesRoomForAnother(t *testing.T) {
	collector := startCollector(t)
	collector.Always(unavailable)
	t.Setenv("HOLDFAST_SPOOL_BYTES", "1 MiB")
	r := start(t, collector.URL(), t.TempDir(), "--drain=0")
	for i := 0; r.send(bulky(i)).status == 200; i++ {
		check.Equal(t, "the spool can fill", i < 40, true)
	}
	record := `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"severityText":"` + bulky(0) + `"}]}]}]}`
	check.Equal(t, "status", r.do("POST", r.listen+"/v1/logs", record).status, 200)
}

func TestDropOldestKeepsTheOneLimitAndTellsWhatClosedTenantsLose(t *testing.T) {
	relay.SetScanEvery(t, 5*time.Millisecond)
	relay.SetLeastRest(t, time.Hour) // so that they stay closed
	collector, dir := startCollector(t), t.TempDir()
	collector.Always(unavailable)
	r := start(t, collector.URL(), dir, "--pass-header", orgID, "--max-tenants=1", "--spool-mib=1", "--drop-oldest", "--drain=0")
	for i := range 25 {
		check.Equal(t, "status", r.place(bulky(i), fmt.Sprint(i/5)).status, 200)
		check.Eventually(t, "the limit", func() bool { return spaceOf(dir) <= 1<<20 })
	}
	check.Eventually(t, "the first tenant's loss", func() bool { return strings.Contains(r.logged(), "orgid=0].traces: 5 spans dropped") })
	check.Eventually(t, "a scan to make room", func() bool { return spaceOf(dir) <= 900<<10 })
	check.Equal(t, "status", r.send("newest", orgID, "4").status, 200)
	collector.Always(otlptest.Accept())
	check.Eventually(t, "the newest span", func() bool { return arrived(collector, orgID)["newest"] == "4" })
}

func TestAClosedTenantsGapWaitsForItsHint(t *testing.T) {
	relay.SetScanEvery(t, 5*time.Millisecond)
	collector := startCollector(t)
	collector.Always(otlptest.Throttle(5 * time.Minute))
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=1", "--spool-mib=1", "--drop-oldest", "--drain=1m")
	for i := range 25 {
		check.Equal(t, "status", r.place(bulky(i), fmt.Sprint(i/5)).status, 200)
		check.Eventually(t, "the tenant's first request", func() bool { return len(collector.Requests()) > i/5 })
	}
	check.Eventually(t, "the first tenant's loss", func() bool { return strings.Contains(r.logged(), "orgid=0].traces: 5 spans dropped") })
	check.NoError(t, r.stop())
	for _, req := range collector.Requests() {
		sent, err := new(ptrace.ProtoMarshaler).MarshalTraces(req.Traces)
		check.NoError(t, err)
		check.Equal(t, "a gap is sent", bytes.Contains(sent, []byte(telemetry.GapItemsKey)), false)
	}
}

func TestWhatTenantsThatHaveGoneLeaveIsBounded(t *testing.T) {
	relay.SetScanEvery(t, 5*time.Millisecond)
	dir := t.TempDir()
	leave := func(tenant int, name string, size int, age time.Duration) string {
		path := filepath.Join(dir, "tenants", fmt.Sprint("x-scope-orgid=", tenant), "traces", name)
		check.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
		check.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	const name = "0000000000000000001-0123456789ab-0123456789abcdef"
	var newest string
	for i := range 20 {
		newest = leave(i, "rejected/"+name+".v2", 48<<10, time.Duration(20-i)*time.Minute)
	}
	recent := leave(20, name+".gaps", 10, time.Hour)
	leave(21, name+".gaps", 10, 25*time.Hour)
	start(t, startCollector(t).URL(), dir, "--spool-mib=1")
	check.Eventually(t, "the others to go", func() bool {
		left, _ := os.ReadDir(filepath.Join(dir, "tenants"))
		return len(left) == 2
	})
	for _, path := range []string{newest, recent} {
		_, err := os.Stat(path)
		check.NoError(t, err)
	}
}

func TestTheDefaultSpoolGoesOnlyToItsOwnBackend(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second := startCollector(t), startCollector(t)
	first.Always(unavailable)
	r := start(t, first.URL(), "", "--pass-header", orgID, "--drain=0")
	check.Equal(t, "statuses", []int{r.send("plain").status, r.send("acme's", orgID, "acme").status}, []int{200, 200})
	check.NoError(t, r.stop())

	r = start(t, second.URL(), "", "--pass-header", orgID, "--drain=1m")
	check.Equal(t, "status", r.send("second", orgID, "acme").status, 200)
	check.NoError(t, r.stop())
	check.Equal(t, "spans", arrived(second, orgID), map[string]string{"second": "acme"})
	contains(t, "the log", r.logged(), "holdfast spool send")

	first.Always(otlptest.Accept())
	start(t, first.URL(), "")
	awaitSpans(t, first, orgID, map[string]string{"plain": "", "acme's": "acme"})
}

// The released relay wrote this spool in its default directory, for http://first.invalid:4318.
// It was stopped with an item of each signal for each of three tenants, and one rejected
// span. Then it was started again, given two more spans, and killed.
func TestAReleasedRelaysSpoolOpensWhole(t *testing.T) {
	fixture, err := filepath.Abs("testdata/spool-685f1c9")
	check.NoError(t, err)
	t.Chdir(t.TempDir())
	check.NoError(t, os.CopyFS("relay-spool", os.DirFS(fixture)))
	t.Setenv("HOLDFAST_MAX_AGE", "1000000h")
	collector := startCollector(t)
	check.NoError(t, start(t, collector.URL(), "", "--drain=1m").stop())
	check.Equal(t, "requests to another backend, without --spool", len(collector.Requests()), 0)

	check.NoError(t, start(t, collector.URL(), "relay-spool", "--drain=1m").stop())
	got := map[string][3]int{}
	for _, req := range collector.Requests() {
		n := got[req.Header.Get(orgID)]
		got[req.Header.Get(orgID)] = [3]int{n[0] + req.Traces.SpanCount(), n[1] + req.Metrics.DataPointCount(), n[2] + req.Logs.LogRecordCount()}
	}
	// One of acme's spans tells of the gap that the rejected one left.
	check.Equal(t, "items", got, map[string][3]int{"": {2, 1, 1}, "acme": {3, 1, 1}, "Big Co": {1, 1, 1}})
	const acme = "relay-spool/tenants/x-scope-orgid=acme/traces"
	var rejected spool.Tally
	rejected.Update(acme)
	check.Equal(t, "rejected spans", rejected.Describe(acme).Items, 1)
}

func TestARefusedTenantsBusySendersDoNotKeepItsPlace(t *testing.T) {
	collector, dir := startCollector(t), t.TempDir()
	acceptOnlyReal(collector, otlptest.Throttle(time.Minute))
	// With no room, each of its requests waits for the backend.
	stranded := filepath.Join(dir, "tenants", "not a tenant", "logs", "0000000000000000001-0123456789ab-0123456789abcdef.v2")
	check.NoError(t, os.MkdirAll(filepath.Dir(stranded), 0o700))
	check.NoError(t, os.WriteFile(stranded, make([]byte, 1<<20), 0o600))
	r := start(t, collector.URL(), dir, "--pass-header", orgID, "--max-tenants=1", "--spool-mib=1", "--drain=0")
	check.Equal(t, "status", r.send("first", orgID, "busy").status, 503)
	var senders sync.WaitGroup
	var done atomic.Bool
	defer senders.Wait()
	defer done.Store(true)
	for range 4 {
		senders.Go(func() {
			for !done.Load() {
				check.Equal(t, "status", r.send("more", orgID, "busy").status, 503)
			}
		})
		time.Sleep(20 * time.Millisecond) // so that they do not all return at once
	}
	check.Eventually(t, "the real tenant to be served", func() bool { return r.send("real", orgID, "real").status == 200 })
}
