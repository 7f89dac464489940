package holdfast_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const runVariable = "TEST_RUN"

func init() { programs["serve until killed"] = serveUntilKilled }

// A watchedDisk tells when the journal has been given some text. A call may return before
// that on a busy machine, and nothing is promised then.
type watchedDisk struct {
	spool.OS
	awaited atomic.Pointer[string]
}

func (d *watchedDisk) WriteAt(path string, data []byte, offset int64) error {
	text, err := d.awaited.Load(), d.OS.WriteAt(path, data, offset)
	if err == nil && text != nil && strings.HasSuffix(path, ".j1") && bytes.Contains(data, []byte(*text)) {
		d.awaited.CompareAndSwap(text, nil)
	}
	return err
}

// serveUntilKilled handles numbered requests beside a flood of spans, and prints what is safe.
func serveUntilKilled() {
	run, _ := strconv.Atoi(os.Getenv(runVariable))
	disk := new(watchedDisk)
	fmt.Println("starting")
	tel := mustStart(holdfast.WithExporterOptions(
		otlp.WithHeaders(map[string]string{"User-Agent": strconv.Itoa(run)}), func(s *config.Settings) { s.Store.Disk = disk }))
	if run%2 == 0 && tel.ForceFlush(context.Background()) == nil {
		fmt.Println("flushed")
	}
	tracer := otel.Tracer("shop")
	ctx, _ := tracer.Start(context.Background(), "main") // which stays open
	for range 4 {
		go flood(tracer)
	}
	for n := 0; ; n++ {
		ctx, request := tracer.Start(ctx, fmt.Sprint("request ", n))
		_, query := tracer.Start(ctx, fmt.Sprint("query ", n))
		query.End()
		text := fmt.Sprint("line ", n, ".")
		disk.awaited.Store(&text)
		if logText(ctx, text); disk.awaited.Load() == nil {
			fmt.Println("safe", n)
		} else {
			fmt.Println("late")
		}
		time.Sleep(rand.N(3 * time.Millisecond))
		request.End()
	}
}

// flood makes spans of which some are open for long enough to be journaled as such.
func flood(tracer trace.Tracer) {
	for padding := attribute.String("padding", strings.Repeat("x", 500)); ; {
		ctx, parent := tracer.Start(context.Background(), "flood")
		for range 10 {
			_, span := tracer.Start(ctx, "flood", trace.WithAttributes(padding))
			span.End()
		}
		time.Sleep(rand.N(4 * time.Millisecond))
		parent.End()
	}
}

// An item is a span's name, a record's text or its event, in the run that made it.
type item struct {
	run  int
	name string
}

// arrivals is what a backend has been sent by many runs.
type arrivals struct {
	mu sync.Mutex
	// senders are the runs that sent each item.
	senders map[item][]int
	// unfinished gives each span's form, and open has the items that came unfinished.
	unfinished map[pcommon.SpanID]bool
	open       map[item]bool
	bothForms  int
}

func (a *arrivals) add(req otlptest.Request) otlptest.Reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	sender, _ := strconv.Atoi(req.Header.Get("User-Agent"))
	note := func(res pcommon.Resource, name string) item {
		run, _ := strconv.Atoi(fmt.Sprint(res.Attributes().AsRaw()["run"]))
		a.senders[item{run, name}] = append(a.senders[item{run, name}], sender)
		return item{run, name}
	}
	eachSpan(req.Traces, func(res pcommon.Resource, s ptrace.Span) {
		_, open := s.Attributes().Get(string(telemetry.UnfinishedKey))
		if before, seen := a.unfinished[s.SpanID()]; seen && before != open {
			a.bothForms++
		}
		if a.unfinished[s.SpanID()] = open; s.Name() != "flood" {
			a.open[note(res, s.Name())] = open
		}
	})
	eachRecord(req.Logs, func(res pcommon.Resource, r plog.LogRecord) { note(res, r.EventName()+r.Body().Str()) })
	return otlptest.Accept()
}

func eachSpan(data ptrace.Traces, visit func(pcommon.Resource, ptrace.Span)) {
	for _, res := range data.ResourceSpans().All() {
		for _, scope := range res.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				visit(res.Resource(), span)
			}
		}
	}
}

func eachRecord(data plog.Logs, visit func(pcommon.Resource, plog.LogRecord)) {
	for _, res := range data.ResourceLogs().All() {
		for _, scope := range res.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				visit(res.Resource(), record)
			}
		}
	}
}

// A life is what a killed run had printed.
type life struct {
	flushed bool
	// safe is the last request whose record was written when Emit returned, or -1.
	safe        int
	emits, late int
}

// kill runs serveUntilKilled, and kills it some time after that many of its lines.
func kill(t *testing.T, run, lines int, delay time.Duration) life {
	t.Helper()
	cmd := program(t, "serve until killed", fmt.Sprint(runVariable, "=", run), fmt.Sprint("OTEL_RESOURCE_ATTRIBUTES=run=", run))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	l := life{safe: -1}
	for printed := bufio.NewScanner(out); printed.Scan(); {
		switch word, number, _ := strings.Cut(printed.Text(), " "); word {
		case "flushed":
			l.flushed = true
		case "late":
			l.emits, l.late = l.emits+1, l.late+1
		case "safe":
			l.safe, _ = strconv.Atoi(number)
			l.emits++
		}
		if lines--; lines == 0 {
			time.Sleep(delay)
			check.NoError(t, cmd.Process.Kill())
		}
	}
	if err := cmd.Wait(); lines > 0 {
		t.Fatalf("the child ended by itself: %v\n%s", err, &stderr)
	}
	return l
}

func TestKilledUnderLoad(t *testing.T) {
	dir := t.TempDir()
	r := newRigWith(t, []otlptest.Option{otlptest.CountOnly()},
		[]string{"HOLDFAST_SPOOL_DIR=" + dir, "OTEL_BSP_SCHEDULE_DELAY=7", "OTEL_BLRP_SCHEDULE_DELAY=20", "OTEL_METRICS_EXPORTER=none"})
	got := &arrivals{senders: map[item][]int{}, unfinished: map[pcommon.SpanID]bool{}, open: map[item]bool{}}
	r.backend.Decide(got.add)

	random, lives := rand.New(rand.NewPCG(1, 1)), make([]life, check.Scale(4, 12, 1000))
	for run := range lives {
		lines, delay := 2+random.IntN(40), random.IntN(2000)
		if run%3 == 1 { // during recovery, or while what it found is sent
			lines, delay = 1, random.IntN(12_000)
		}
		lives[run] = kill(t, run, lines, time.Duration(delay)*time.Microsecond)
	}
	tel := r.start(holdfast.WithExporterOptions(otlp.WithHeaders(map[string]string{"User-Agent": strconv.Itoa(len(lives))}), otlp.WithFlushPatience(time.Minute)))
	check.NoError(t, tel.Shutdown(t.Context()))
	wantNoJournal(t, dir)

	got.mu.Lock()
	defer got.mu.Unlock()
	var promised, emits, late, repeats int
	want := func(it item) {
		if promised++; len(got.senders[it]) == 0 {
			t.Errorf("%q of run %d is missing", it.name, it.run)
		}
	}
	for run, l := range lives {
		emits, late = emits+l.emits, late+l.late
		for n := range l.safe + 1 {
			request := item{run, fmt.Sprint("request ", n)}
			want(request)
			want(item{run, fmt.Sprint("query ", n)})
			want(item{run, fmt.Sprint("line ", n, ".")})
			if n < l.safe && got.open[request] {
				t.Errorf("request %d of run %d had ended, and arrived unfinished", n, run)
			}
		}
		if l.safe >= 0 {
			want(item{run, "main"})
			want(item{run, telemetry.CrashName})
		}
		// As with any item, a request is repeated if its sender dies before it has the response.
		senders := slices.Sorted(slices.Values(got.senders[item{run, telemetry.CrashName}]))
		for i := 1; i < len(senders); i++ {
			if repeats++; senders[i] == senders[i-1] || lives[senders[i-1]].flushed {
				t.Errorf("the death of run %d was reported by the runs %v", run, senders)
			}
		}
	}
	check.Equal(t, "spans in both forms", got.bothForms, 0)
	t.Logf("%d deaths, %d items promised, %d spans checked for both forms, %d crash records resent after a kill in mid-request, %d of %d Emit calls not seen to be written",
		len(lives), promised, len(got.unfinished), repeats, late, emits)
}

func TestACrashLoopStaysWithinTheLimit(t *testing.T) {
	const limit = 64 << 10
	dir := t.TempDir()
	r := newRig(t, "HOLDFAST_SPOOL_DIR="+dir, fmt.Sprint("HOLDFAST_SPOOL_BYTES=", limit))
	r.backend.Always(otlptest.Fail(503, "down"))
	size := func(name string) (total int64, files int) {
		check.NoError(t, filepath.WalkDir(filepath.Join(dir, name), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				total, files = total+info.Size(), files+1
			}
			return err
		}))
		return total, files
	}
	for run := range check.Scale(3, 8, 100) {
		kill(t, 2*run+1, 30, 0)
		// The start that finds a journal adds it to the spool, and then makes room.
		if spooled, _ := size("traces"); spooled > limit+limit/2 {
			t.Fatalf("after %d deaths the spool has %d bytes", run+1, spooled)
		}
		if journaled, files := size("journal"); journaled > 2<<20 || files > 5 {
			t.Fatalf("after %d deaths the journal has %d bytes in %d files", run+1, journaled, files)
		}
	}
}
