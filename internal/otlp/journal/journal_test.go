package journal

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
)

var (
	writeSample = flag.Bool("write-sample", false, "write testdata/format1, which must never change once it is released")

	shop        = resource.NewSchemaless(attribute.String("service.name", "shop"))
	errInjected = errors.New("injected")
)

func spanItem(n, padding int) *encode.Item {
	id := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1, byte(n >> 8), byte(n)}})
	stub := tracetest.SpanStub{
		Name: fmt.Sprint("span ", n), SpanContext: id, Resource: shop, StartTime: time.Unix(1, 0),
		Attributes: []attribute.KeyValue{attribute.String("padding", strings.Repeat("x", padding))},
	}
	return encode.Span(stub.Snapshot(), &id, selftrace.Filter{})
}

func keyOf(n int) encode.SpanKey { return encode.KeyIn(spanItem(n, 0).Bytes()) }

func logItem(text string) *encode.Item {
	var r sdklog.Record
	r.SetBody(attribute.StringValue(text))
	return encode.LogRecord(&r)
}

func openIn(root string, signal *encode.Signal, disk spool.Disk) *Stream {
	return Open(Config{
		Signal: signal, SpoolDir: filepath.Join(root, signal.Name), Disk: disk, Warn: func(string, error) {},
		Identity: spool.Identity{Mark: spool.Mark{7}, Terms: spool.Terms{Tenant: 1, MaxAge: time.Hour}},
	})
}

// settle is Flush without its limit, which a busy machine can reach.
func settle(s *Stream) {
	s.j.mu.Lock()
	r := s.j.next
	s.j.mu.Unlock()
	s.j.await(r, time.Hour)
}

// died returns a copy of a spool, as the death of its process would leave it now.
func died(t *testing.T, root string) string {
	t.Helper()
	copied := t.TempDir()
	check.NoError(t, os.CopyFS(copied, os.DirFS(root)))
	return copied
}

// namesIn returns the names of a request's spans, and the texts or events of its records.
func namesIn(t testing.TB, signal *encode.Signal, request []byte) (names []string) {
	t.Helper()
	if signal == encode.Logs {
		logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(request)
		check.NoError(t, err)
		for _, res := range logs.ResourceLogs().All() {
			for _, r := range res.ScopeLogs().At(0).LogRecords().All() {
				names = append(names, r.EventName()+r.Body().Str())
			}
		}
		return names
	}
	traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(request)
	check.NoError(t, err)
	for _, res := range traces.ResourceSpans().All() {
		check.Equal(t, "resource", res.Resource().Attributes().AsRaw(), map[string]any{"service.name": "shop"})
		for _, span := range res.ScopeSpans().At(0).Spans().All() {
			if _, open := span.Attributes().Get(string(telemetry.UnfinishedKey)); open {
				span.SetName("open " + span.Name())
			}
			names = append(names, span.Name())
		}
	}
	return names
}

// namesOf returns the sorted names of all items in r, and the number that are damaged.
func namesOf(t testing.TB, r *Remains) (names []string, damaged int) {
	t.Helper()
	for _, d := range r.Deposits {
		for _, b := range d.Batches {
			if b.Request == nil {
				damaged += b.Items
				continue
			}
			found := namesIn(t, d.Signal, b.Request)
			check.Equal(t, "items", len(found), b.Items)
			names = append(names, found...)
		}
	}
	slices.Sort(names)
	return names, damaged
}

// spooled returns the sorted names of the items in a spool's segments.
func spooled(t *testing.T, root string) (names []string) {
	t.Helper()
	var codec spool.Codec
	for _, signal := range []*encode.Signal{encode.Traces, encode.Logs} {
		for e, err := range spool.Walk(filepath.Join(root, signal.Name)) {
			check.NoError(t, err)
			request, err := e.Read(&codec)
			check.NoError(t, err)
			check.Equal(t, "mark", e.Mark, "070000000000")
			names = append(names, namesIn(t, signal, request)...)
		}
	}
	slices.Sort(names)
	return names
}

func recoverAll(root string, disk spool.Disk) (crashes int, err error) {
	for r, failure := range Recover(filepath.Join(root, "traces"), disk) {
		if err = errors.Join(err, failure); r != nil && r.Crash != nil {
			crashes++
		}
	}
	return crashes, err
}

// sampleNames is what the sample holds.
var sampleNames = []string{"first", telemetry.CrashName, "open span 5", "second", "span 2", "span 3", "span 4"}

func TestWriteTheSample(t *testing.T) {
	root := t.TempDir()
	spans, logs := openIn(root, encode.Traces, nil), openIn(root, encode.Logs, nil)
	defer spans.Close()
	defer logs.Close()
	delivered, held, records := spans.NewBatch(), spans.NewBatch(), logs.NewBatch()
	delivered.Add(spanItem(1, 0))
	held.Add(spanItem(2, 0))
	records.Add(logItem("first"))
	spans.Snapshot(keyOf(4), spanItem(4, 0))
	spans.Snapshot(keyOf(5), spanItem(5, 0))
	settle(spans)
	delivered.Release()
	held.Add(spanItem(3, 0))
	held.Add(spanItem(4, 0))
	records.Add(logItem("second"))
	settle(spans)

	copied := died(t, root)
	if *writeSample {
		check.NoError(t, os.CopyFS("testdata/format1", os.DirFS(copied)))
	}
	_, err := recoverAll(copied, nil)
	check.NoError(t, err)
	check.Equal(t, "items", spooled(t, copied), sampleNames)
}

// A failingDisk fails every change once left has run out, and makes no real syncs.
type failingDisk struct {
	spool.OS
	left atomic.Int64
	// removes lets it remove files all the same, as a full disk does.
	removes bool
}

func (d *failingDisk) do(change func() error) error {
	if d.left.Add(-1) < 0 {
		return errInjected
	}
	return change()
}

func (d *failingDisk) Create(path string, data []byte) error {
	_ = d.OS.Create(path, data[:len(data)/2])
	return d.do(func() error { return d.OS.Create(path, data) })
}

func (d *failingDisk) WriteAt(path string, data []byte, offset int64) error {
	return d.do(func() error { return d.OS.WriteAt(path, data, offset) })
}

func (d *failingDisk) Rename(from, to string) error {
	return d.do(func() error { return d.OS.Rename(from, to) })
}

func (d *failingDisk) Remove(path string) error {
	if d.removes {
		return d.OS.Remove(path)
	}
	return d.do(func() error { return d.OS.Remove(path) })
}

func (*failingDisk) Sync(string) error    { return nil }
func (*failingDisk) SyncDir(string) error { return nil }

func diskFailingAfter(changes int64) *failingDisk {
	d := new(failingDisk)
	d.left.Store(changes)
	return d
}

func TestRecoveryThatStopsAtAnyPointAddsEachItemOnce(t *testing.T) {
	for changes, done := int64(0), false; !done; changes++ {
		root := died(t, "testdata/format1")
		first, err := recoverAll(root, diskFailingAfter(changes))
		done = err == nil
		second, err := recoverAll(root, diskFailingAfter(1000))
		check.NoError(t, err)
		check.Equal(t, "crashes found", first+second, 1)
		check.Equal(t, fmt.Sprint("items after a stop at change ", changes), spooled(t, root), sampleNames)
		left, err := os.ReadDir(filepath.Join(root, dirName))
		check.NoError(t, err)
		check.Equal(t, "files left", len(left), 0)
	}
}

func TestALockedOrNewerJournalIsLeftAlone(t *testing.T) {
	root := died(t, "testdata/format1")
	_, run := sampleLog(t)
	lock, err := spool.TryLock(filepath.Join(root, dirName), run)
	check.NoError(t, err)
	for r, err := range Ended(filepath.Join(root, "logs")) {
		t.Error("a running process is taken to have ended:", r, err)
	}
	_, err = recoverAll(root, nil)
	check.NoError(t, errors.Join(err, lock.Release()))

	check.NoError(t, os.WriteFile(filepath.Join(root, dirName, run+".0000000009.j2"), nil, 0o600))
	_, err = recoverAll(root, nil)
	check.ErrorHas(t, err, "newer format")
	check.Equal(t, "items", spooled(t, root), nil)
}

func TestADeletedFileIsWrittenAgain(t *testing.T) {
	for _, pattern := range []string{"*.j1", "*.lock", ""} {
		root := t.TempDir()
		s := openIn(root, encode.Traces, nil)
		b := s.NewBatch()
		b.Add(spanItem(1, 0))
		settle(s)
		paths, err := filepath.Glob(filepath.Join(root, dirName, pattern))
		check.NoError(t, errors.Join(err, os.RemoveAll(paths[0])))
		b.Add(spanItem(2, 0))
		settle(s)
		check.Equal(t, "locked", spool.IsLocked(s.j.file.dir, s.j.file.run), true)
		copied := died(t, root)
		s.Close()
		_, err = recoverAll(copied, nil)
		check.NoError(t, err)
		check.Equal(t, "items without "+pattern, spooled(t, copied), []string{"span 1", "span 2"})
	}
}

func TestTheFileStaysShortWhileBatchesAreReleased(t *testing.T) {
	s := openIn(t.TempDir(), encode.Traces, nil)
	defer s.Close()
	for n := range 200 {
		b := s.NewBatch()
		b.Add(spanItem(n, 10_000))
		settle(s)
		b.Release()
	}
	settle(s)
	paths, err := filepath.Glob(s.j.file.path("*.j1"))
	check.NoError(t, err)
	info, err := os.Stat(paths[0])
	check.NoError(t, err)
	if len(paths) > 1 || info.Size() > minLimit {
		t.Errorf("of 2 MB, %d files remain, and the first has %d bytes", len(paths), info.Size())
	}
}

func TestSnapshotsStayWithinTheLimitAndFreeTheirRoom(t *testing.T) {
	root := t.TempDir()
	s := openIn(root, encode.Traces, nil)
	defer s.Close()
	for n := range 3 {
		s.Snapshot(keyOf(n), spanItem(n, minLimit/3))
	}
	s.Forget(keyOf(0))
	s.Snapshot(keyOf(3), spanItem(3, minLimit/3))
	settle(s)
	copied := died(t, root)
	_, err := recoverAll(copied, nil)
	check.NoError(t, err)
	check.Equal(t, "items", spooled(t, copied), []string{"open span 1", "open span 3"})
}

func TestTheFileHoldsTheStateAfterAnyChanges(t *testing.T) {
	check.Property(t, func(p *rapid.T) {
		root, disk := t.TempDir(), diskFailingAfter(1<<30)
		disk.removes = true
		s := openIn(root, encode.Traces, disk)
		defer s.Close()
		held, open, next := map[*Batch][]string{}, map[int]bool{}, 0
		var batches []*Batch
		for range rapid.IntRange(1, 40).Draw(p, "steps") {
			switch step := rapid.IntRange(0, 9).Draw(p, "step"); {
			case step < 2 || len(batches) == 0:
				batches = append(batches, s.NewBatch())
			case step < 4:
				next++
				open[next] = true
				s.Snapshot(keyOf(next), spanItem(next, 0))
			case step < 7:
				next++
				n, b := rapid.SampledFrom(append(slices.Sorted(maps.Keys(open)), next)).Draw(p, "span"), batches[len(batches)-1]
				delete(open, n)
				b.Add(spanItem(n, rapid.SampledFrom([]int{0, 6000}).Draw(p, "padding")))
				held[b] = append(held[b], fmt.Sprint("span ", n))
			case step == 7:
				i := rapid.IntRange(0, len(batches)-1).Draw(p, "batch")
				batches[i].Release()
				delete(held, batches[i])
				batches = slices.Delete(batches, i, i+1)
			default:
				disk.left.Store(rapid.SampledFrom([]int64{0, 1 << 30, 1 << 30}).Draw(p, "changes that work"))
				settle(s)
			}
		}
		settle(s)
		disk.left.Store(1 << 30)
		s.j.mu.Lock()
		if !s.j.retryAt.IsZero() {
			s.j.retryAt = time.Now()
		}
		s.j.mu.Unlock()
		settle(s)

		want := slices.Concat(slices.Collect(maps.Values(held))...)
		for n := range open {
			want = append(want, fmt.Sprint("open span ", n))
		}
		r, err := (&leftovers{dir: s.j.file.dir, run: s.j.file.run, logs: []string{fmt.Sprintf(logFormat, s.j.file.generation)}}).read()
		check.NoError(t, err)
		if got, damaged := namesOf(t, r); damaged > 0 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			p.Fatalf("got %q and %d damaged, want %q", got, damaged, want)
		}
	})
}
