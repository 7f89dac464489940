package relay_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A hungDisk makes, writes and renames nothing until it is released.
type hungDisk struct {
	spool.OS
	back    chan struct{}
	release func()
}

func hangTheDisk(t *testing.T) *hungDisk {
	d := &hungDisk{back: make(chan struct{})}
	d.release = sync.OnceFunc(func() { close(d.back) })
	relay.SetDisk(t, d)
	return d
}

func (d *hungDisk) Create(path string, data []byte) error {
	<-d.back
	return d.OS.Create(path, data)
}

func (d *hungDisk) WriteAt(path string, data []byte, offset int64) error {
	<-d.back
	return d.OS.WriteAt(path, data, offset)
}

func (d *hungDisk) Rename(from, to string) error {
	<-d.back
	return d.OS.Rename(from, to)
}

func (r *running) awaitReadiness(status int, says string) {
	r.Helper()
	check.Eventually(r, "/readyz to say "+says, func() bool {
		resp := r.get("/readyz")
		return resp.status == status && strings.Contains(resp.body, says)
	})
}

func TestNoSenderHangsWithTheDisk(t *testing.T) {
	disk, collector := hangTheDisk(t), startCollector(t)
	defer disk.release()
	r := start(t, collector.URL(), t.TempDir())
	r.client.Timeout = 30 * time.Second

	// The backend is too slow for the relay not to try the disk.
	collector.Always(otlptest.Accept().After(100 * time.Millisecond))
	var senders sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		senders.Go(func() { check.Eventually(t, "delivery", func() bool { return r.send(name).status == 200 }) })
	}
	senders.Wait()
	awaitSpans(t, collector, "", map[string]string{"a": "", "b": "", "c": "", "d": ""})

	collector.Always(unavailable)
	refused := r.send("refused")
	check.Equal(t, "status and Retry-After", []any{refused.status, refused.header.Get("Retry-After")}, []any{503, "5"})
	r.awaitReadiness(503, "cannot be written")
	check.Equal(t, "healthy", r.get("/healthz").status, 200)

	disk.release()
	check.Eventually(t, "the spool to work again", func() bool { return r.send("kept").status == 200 })
	r.awaitReadiness(200, "ok")
	collector.Always(otlptest.Accept())
}

func TestNoSenderHangsWhileTheDiskKeepsATenantFromOpening(t *testing.T) {
	collector, dir := startCollector(t), t.TempDir()
	collector.Always(unavailable)
	r := start(t, collector.URL(), dir, "--pass-header", orgID, "--drain=0")
	check.Equal(t, "status", r.send("old", orgID, "old").status, 200)
	check.NoError(t, r.stop())

	relay.SetHungAfter(t, 100*time.Millisecond)
	disk := hangTheDisk(t)
	defer disk.release()
	collector.Always(otlptest.Accept())
	r = start(t, collector.URL(), dir, "--pass-header", orgID)
	r.client.Timeout = 30 * time.Second
	r.awaitReadiness(503, "does not answer")
	refused := r.send("new", orgID, "new")
	check.Equal(t, "status and Retry-After", []any{refused.status, refused.header.Get("Retry-After")}, []any{503, "5"})
	check.Eventually(t, "an open tenant to be served", func() bool { return r.send("open").status == 200 })

	disk.release()
	check.Eventually(t, "the new tenant to be served", func() bool { return r.send("new", orgID, "new").status == 200 })
	r.awaitReadiness(200, "ok")
	awaitSpans(t, collector, orgID, map[string]string{"old": "old", "new": "new", "open": ""})
}
