package otlp_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A service is a program with holdfast's processors and a spool, inside a bubble.
type service struct {
	*rig
	dir    string
	disk   *sickDisk
	spans  *otlp.TraceExporter
	logs   *otlp.LogExporter
	tracer trace.Tracer
	logger log.Logger
	stop   func(context.Context) error
}

// withService runs test with a service whose batches are sent only when they are full.
func withService(t *testing.T, test func(*service), opts ...sdktrace.BatchSpanProcessorOption) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		s := &service{rig: r, dir: r.TempDir(), disk: new(sickDisk)}
		options := r.options(otlp.WithSharedSpool(s.dir), s.disk.option)
		var err error
		s.spans, err = otlp.NewTraceExporter(r.Context(), options...)
		check.NoError(r, err)
		s.logs, err = otlp.NewLogExporter(r.Context(), options...)
		check.NoError(r, err)
		tracers := sdktrace.NewTracerProvider(
			sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(s.spans, append(opts, sdktrace.WithBatchTimeout(time.Hour))...)),
			sdktrace.WithSpanProcessor(otlp.NewUnfinishedSpanProcessor(s.spans)))
		loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(s.logs, sdklog.WithExportInterval(time.Hour))))
		s.tracer, s.logger, s.stop = tracers.Tracer("shop"), loggers.Logger("shop"), tracers.Shutdown
		r.Cleanup(func() {
			r.heal(s.disk)
			_, _ = tracers.Shutdown(context.Background()), loggers.Shutdown(context.Background())
		})
		test(s)
	})
}

func (s *service) begin(name string) trace.Span {
	_, span := s.tracer.Start(s.Context(), name)
	return span
}

func (s *service) log(severity log.Severity, text string) {
	var r log.Record
	r.SetSeverity(severity)
	r.SetBody(attribute.StringValue(text))
	s.logger.Emit(s.Context(), r)
}

// An aftermath is what the next start sends.
type aftermath struct {
	// names are sorted, and those of unfinished spans begin with "open".
	names []string
	spans map[string]ptrace.Span
	crash *telemetry.Crash
	stats otlp.ForwarderStats
}

// remains returns a copy of the spool, as the service's death would leave it now.
func (s *service) remains() string {
	synctest.Wait()
	dir := s.TempDir()
	check.NoError(s, os.CopyFS(dir, os.DirFS(s.dir)))
	return dir
}

func (s *service) ifKilled() aftermath { return s.restartIn(s.remains()) }

func (s *service) restartIn(dir string) aftermath {
	s.Helper()
	backend := startCollector(s.T, otlptest.InMemory())
	next, err := otlp.NewForwarder(s.Context(), append(s.wire.options(s.T, backend), otlp.WithSharedSpool(dir), otlp.WithoutGaps(), new(sickDisk).option)...)
	check.NoError(s, err)
	s.sleep(time.Second)
	check.NoError(s, next.Shutdown(s.Context()))
	a := arrivedAt(backend)
	a.crash, a.stats = next.Reporters()[0].Status().Crash, next.Stats()
	return a
}

func arrivedAt(backend *otlptest.Collector) aftermath {
	a := aftermath{spans: map[string]ptrace.Span{}}
	for _, req := range backend.Requests() {
		if !req.Accepted {
			continue
		}
		for _, span := range spansIn(req.Traces) {
			name := span.Name()
			if _, open := span.Attributes().Get(string(telemetry.UnfinishedKey)); open {
				name = "open " + name
			}
			a.names, a.spans[name] = append(a.names, name), span
		}
		for _, res := range req.Logs.ResourceLogs().All() {
			for _, r := range res.ScopeLogs().At(0).LogRecords().All() {
				a.names = append(a.names, r.EventName()+r.Body().Str())
			}
		}
	}
	slices.Sort(a.names)
	return a
}

// wantSurvivors checks what a death would leave now, besides the record of it.
func (s *service) wantSurvivors(names ...string) aftermath {
	s.Helper()
	if len(names) > 0 {
		names = append(names, telemetry.CrashName)
	}
	got := s.ifKilled()
	check.Equal(s, "survivors", got.names, slices.Sorted(slices.Values(names)))
	return got
}

func TestASpanSurvivesAfter10ms(t *testing.T) {
	withService(t, func(s *service) {
		s.begin("request")
		check.Equal(s, "time in End", took(func() { s.begin("query").End() }), 0)
		s.sleep(4 * time.Millisecond)
		s.begin("young")
		s.sleep(6 * time.Millisecond)
		got := s.wantSurvivors("open request", "query", "open young")
		check.Equal(s, "crash", *got.crash, telemetry.Crash{Time: got.crash.Time, Spans: 1, UnfinishedSpans: 2})
	})
}

func TestARecordOrAFailedSpanSurvivesAtOnceWithAllBeforeIt(t *testing.T) {
	for name, last := range map[string]func(*service){
		"record": func(s *service) { s.log(log.SeverityDebug, "last") },
		"error": func(s *service) {
			span := s.begin("last")
			span.SetStatus(codes.Error, "no teapots")
			span.End()
		},
		"panic": func(s *service) {
			defer func() { _ = recover() }()
			defer s.begin("last").End()
			panic("no teapots")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withService(t, func(s *service) {
				s.begin("request")
				s.begin("query").End()
				last(s)
				s.wantElapsed(0)
				s.wantSurvivors("open request", "query", "last")
			})
		})
	}
}

func TestAFloodOfRecordsLeavesErrorsTheirAllowance(t *testing.T) {
	withService(t, func(s *service) {
		for range 1100 {
			s.log(log.SeverityInfo, "chatter")
		}
		s.log(log.SeverityInfo, "unawaited")
		before := s.remains()
		s.log(log.SeverityError, "failure")
		after := s.remains()
		check.Equal(s, "a record past the allowance is written at once", slices.Contains(s.restartIn(before).names, "unawaited"), false)
		names := s.restartIn(after).names
		check.Equal(s, "the error and all before it are", slices.Contains(names, "failure") && slices.Contains(names, "unawaited"), true)
	})
}

func TestABatchIsSpooledOnlyIfItsResponseIsLate(t *testing.T) {
	withService(t, func(s *service) {
		segments := func() int {
			paths, err := filepath.Glob(filepath.Join(s.dir, "traces", "*.v2.*"))
			check.NoError(s, err)
			return len(paths)
		}
		s.collector.Always(otlptest.Accept().After(100 * time.Millisecond))
		s.begin("prompt").End()
		s.sleep(50 * time.Millisecond)
		check.Equal(s, "segments", segments(), 0)
		s.wantSurvivors("prompt")
		s.sleep(time.Second)
		s.wantSurvivors()

		s.collector.Always(otlptest.Accept().After(5 * time.Second))
		s.begin("late").End()
		s.sleep(time.Second)
		check.Equal(s, "segments", segments(), 1)
		check.Equal(s, "what the spool alone has", s.ifKilled().names, []string{"late"})
	}, sdktrace.WithMaxExportBatchSize(1))
}

func TestASickDiskDelaysTheProgramLittle(t *testing.T) {
	for name, c := range map[string]struct {
		sicken func(*service)
		// share is how much of its time the program may spend waiting, in percent.
		share  time.Duration
		report string
	}{
		"slow":    {func(s *service) { s.disk.writeTime.Store(int64(8 * time.Millisecond)) }, 30, ""},
		"slower":  {func(s *service) { s.disk.writeTime.Store(int64(200 * time.Millisecond)) }, 25, ""},
		"hung":    {func(s *service) { s.disk.writeTime.Store(int64(time.Minute)) }, 1, "journal hangs"},
		"full":    {func(s *service) { s.disk.full.Store(true) }, 0, "journal cannot be written"},
		"deleted": {func(s *service) { check.NoError(s, os.RemoveAll(s.dir)) }, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			withService(t, func(s *service) {
				s.begin("request")
				s.log(log.SeverityInfo, "before")
				synctest.Wait()
				c.sicken(s)
				var longest, total time.Duration
				for range 500 {
					waited := took(func() { s.log(log.SeverityError, "during") })
					longest, total = max(longest, waited), total+waited
					s.sleep(10 * time.Millisecond)
				}
				if longest > 20*time.Millisecond || total > time.Since(s.began)*c.share/100 {
					s.Errorf("calls waited up to %v, and for %v of %v", longest, total, time.Since(s.began))
				}
				if c.report != "" {
					s.wantReports(c.report, 1)
				}
				s.disk.full.Store(false)
				s.heal(s.disk)
				s.wantSurvivors(append(slices.Repeat([]string{"during"}, 500), "before", "open request")...)
			})
		})
	}
}

func TestShutdownEndsWhileTheJournalHangs(t *testing.T) {
	withService(t, func(s *service) {
		s.begin("request")
		s.sleep(time.Second)
		s.disk.writeTime.Store(int64(time.Minute))
		if lasted := took(func() { _ = s.stop(s.Context()) }); lasted > 20*time.Second {
			s.Errorf("Shutdown took %v", lasted)
		}
		check.Equal(s, "arrived", arrivedAt(s.collector).names, []string{"open request"})
	})
}

func TestADamagedItemInAJournalCountsAsDropped(t *testing.T) {
	withService(t, func(s *service) {
		for _, text := range []string{"first", "second", "third"} {
			s.log(log.SeverityInfo, text)
		}
		dir := s.remains()
		paths, err := filepath.Glob(filepath.Join(dir, "journal", "*.j1"))
		check.NoError(s, err)
		content, err := os.ReadFile(paths[0])
		check.NoError(s, err)
		check.NoError(s, os.WriteFile(paths[0], []byte(strings.Replace(string(content), "second", "SECOND", 1)), 0o600))
		got := s.restartIn(dir)
		check.Equal(s, "arrived", got.names, []string{"first", telemetry.CrashName, "third"})
		check.Equal(s, "stats", got.stats.Logs, otlp.Stats{Delivered: 3, Dropped: 1})
		check.Equal(s, "damaged", got.crash.Damaged, 1)
	})
}

func TestANeighborDeliversAJournal(t *testing.T) {
	withService(t, func(s *service) {
		s.begin("request")
		s.log(log.SeverityInfo, "last")
		left, shared := s.remains(), s.TempDir()
		neighbor, err := otlp.NewForwarder(s.Context(), s.options(otlp.WithSharedSpool(shared))...)
		check.NoError(s, err)
		s.sleep(time.Second)
		check.NoError(s, os.Rename(filepath.Join(left, "journal"), filepath.Join(shared, "journal")))
		s.sleep(10 * time.Second) // for one signal's scan to recover it, and the other's to find that
		check.Equal(s, "arrived", arrivedAt(s.collector).names, []string{telemetry.CrashName, "last", "open request"})
		check.Equal(s, "exporters that tell of a neighbor", len(slices.DeleteFunc(neighbor.Reporters(), func(r telemetry.Reporter) bool {
			return r.Status().Crash == nil || !r.Status().Crash.Neighbor
		})), 1)
		check.NoError(s, neighbor.Shutdown(s.Context()))
	})
}

func TestAJournalGoesOnlyToItsOwnBackend(t *testing.T) {
	withService(t, func(s *service) {
		s.begin("request")
		s.log(log.SeverityInfo, "last")
		dir := s.remains()
		other, err := otlp.NewForwarder(s.Context(), s.options(otlp.WithSharedSpool(dir), otlp.WithHeaders(map[string]string{"X-Scope-OrgID": "other"}))...)
		check.NoError(s, err)
		status := other.Reporters()[0].Status()
		check.NoError(s, other.Shutdown(s.Context()))
		check.Equal(s, "stranded", status.Stranded.Items(), 1)
		check.Equal(s, "crash", status.Crash, nil)
		check.Equal(s, "what the other tenant got", arrivedAt(s.collector).names, nil)
		check.Equal(s, "what its own gets", s.restartIn(dir).names, []string{telemetry.CrashName, "last", "open request"})
	})
}

func TestTheProcessorsAloneKeepWhatHasEnded(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		s := &service{rig: r, dir: r.TempDir()}
		r.start(otlp.WithSpool(s.dir))
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(r.exporter.(*otlp.TraceExporter))))
		s.tracer = provider.Tracer("shop")
		s.begin("request")
		s.begin("query").End()
		r.sleep(10 * time.Millisecond)

		// An exclusive spool's data goes to whichever backend its next user has.
		backend := startCollector(r.T, otlptest.InMemory())
		next, err := otlp.NewTraceExporter(r.Context(), append(r.wire.options(r.T, backend), otlp.WithSpool(s.remains()))...)
		check.NoError(r, err)
		check.NoError(r, next.Shutdown(r.Context()))
		check.Equal(r, "arrived", arrivedAt(backend).names, []string{"query"})
		check.NoError(r, provider.Shutdown(r.Context()))
	})
}

func TestAFullJournalIsReportedAndLosesNothingWhileTheProcessLives(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(otlptest.Throttle(time.Minute))
		r.start(otlp.WithSpool(r.TempDir()), otlp.WithSpoolBytes(4<<20), r.hangingDisk().option)
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(r.exporter.(*otlp.TraceExporter))))
		for range 100 {
			_, span := provider.Tracer("shop").Start(r.Context(), strings.Repeat("x", 10_000))
			span.End()
			r.sleep(10 * time.Millisecond)
		}
		r.wantReports("the journal is full", 1)
		r.collector.Always(otlptest.Accept())
		r.sleep(2 * time.Minute)
		r.wantStats(otlp.Stats{Delivered: 100})
		check.NoError(r, provider.Shutdown(r.Context()))
	})
}
