package holdfast_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
)

const deathVariable = "TEST_DEATH"

// deaths end the process in the middle of a request.
var deaths = map[string]func(){
	"panic": func() { panic("out of teapots") },
	"panic in another goroutine": func() {
		go panic(strings.Repeat("long ", 20_000))
		select {}
	},
	"map": func() {
		runtime.GOMAXPROCS(4)
		shared := map[int]int{}
		for range 4 {
			go func() {
				for i := 0; ; i++ {
					shared[i%1000] = i
				}
			}()
		}
		select {}
	},
	"stack overflow": func() {
		debug.SetMaxStack(1 << 20)
		fmt.Println(recurse(0))
	},
	"unlock": func() { new(sync.Mutex).Unlock() },
	"signal": func() {
		if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(syscall.SIGQUIT) == nil {
			time.Sleep(time.Hour)
		}
	},
	"exit": func() { os.Exit(1) },
	"kill": func() {
		fmt.Println("ready")
		time.Sleep(time.Hour)
	},
}

func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

func init() {
	programs["die"] = func() {
		mustStart()
		handleRequest(deaths[os.Getenv(deathVariable)])
	}
	programs["die without crash output"] = func() {
		mustStart(holdfast.WithoutCrashOutput())
		handleRequest(deaths["panic in another goroutine"])
	}
	programs["panic past Shutdown"] = func() {
		tel := mustStart()
		defer func() { _ = tel.Shutdown(context.Background()) }()
		handleRequest(deaths["panic"])
	}
	programs["panic at once"] = func() {
		mustStart()
		panic("no teapots")
	}
	programs["flush and exit"] = func() {
		tel := mustStart()
		emit()
		if err := tel.ForceFlush(context.Background()); err != nil {
			panic(err)
		}
	}
}

func mustStart(opts ...holdfast.Option) *holdfast.Telemetry {
	tel, err := holdfast.Start(context.Background(), opts...)
	if err != nil {
		panic(err)
	}
	return tel
}

func handleRequest(die func()) {
	ctx, request := otel.Tracer("shop").Start(context.Background(), "checkout")
	defer request.End()
	request.SetAttributes(attribute.String("item", "teapot"))
	_, query := otel.Tracer("shop").Start(ctx, "query")
	query.End()
	patiently(func() { logText(ctx, "charging the card") })
	die()
}

// patiently makes up for a machine so busy that a call gave up waiting for the journal.
func patiently(call func()) {
	began := time.Now()
	if call(); time.Since(began) >= 20*time.Millisecond {
		time.Sleep(time.Second)
	}
}

func logText(ctx context.Context, text string) {
	var record log.Record
	record.SetBody(attribute.StringValue(text))
	otel.Logger("shop").Emit(ctx, record)
}

// program returns the command for one of programs, with the test's variables and more.
func program(t *testing.T, name string, variables ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	// The race detector is to leave the map to the runtime.
	cmd.Env = slices.Concat(os.Environ(), variables, []string{programVariable + "=" + name, "GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(t.TempDir(), "race")})
	return cmd
}

// die runs a program to its death, and kills it if it prints a line.
func die(t *testing.T, name string, variables ...string) {
	t.Helper()
	cmd := program(t, name, append(variables, "OTEL_SERVICE_NAME=doomed")...)
	out, err := cmd.StdoutPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	if bufio.NewScanner(out).Scan() {
		check.NoError(t, cmd.Process.Kill())
	}
	if cmd.Wait() == nil {
		t.Fatalf("%s ended well", name)
	}
}

// newCrashRig returns a rig whose programs send nothing before they die.
func newCrashRig(t *testing.T) (r *rig, dir string) {
	dir = t.TempDir()
	return newRig(t, "HOLDFAST_SPOOL_DIR="+dir, "OTEL_BSP_SCHEDULE_DELAY=600000", "OTEL_BLRP_SCHEDULE_DELAY=600000"), dir
}

// restart starts and shuts down, and returns what the page said meanwhile.
func (r *rig) restart() (page string) {
	r.Helper()
	tel := r.start()
	page = pageData(tel)
	check.NoError(r, tel.Shutdown(r.Context()))
	return page
}

func (got received) crashes() []plog.LogRecord {
	return slices.DeleteFunc(slices.Clone(got.records), func(r plog.LogRecord) bool { return r.EventName() != telemetry.CrashName })
}

// span returns the only span of that name.
func (got received) span(t *testing.T, name string) ptrace.Span {
	t.Helper()
	spans := slices.DeleteFunc(slices.Clone(got.spans), func(s ptrace.Span) bool { return s.Name() != name })
	if len(spans) != 1 {
		t.Fatalf("%d spans named %s arrived", len(spans), name)
	}
	return spans[0]
}

// crash returns the only record of a crash.
func (got received) crash(t *testing.T) plog.LogRecord {
	t.Helper()
	crashes := got.crashes()
	if len(crashes) != 1 {
		t.Fatalf("%d crashes were reported", len(crashes))
	}
	return crashes[0]
}

func unfinished(s ptrace.Span) bool {
	return s.Attributes().AsRaw()[string(telemetry.UnfinishedKey)] == true
}

func wantNoJournal(t *testing.T, dir string) {
	t.Helper()
	left, err := filepath.Glob(filepath.Join(dir, "journal", "*"))
	check.NoError(t, err)
	check.Equal(t, "journal's files", left, nil)
}

func TestTheNextStartSendsWhatExplainsADeath(t *testing.T) {
	for death, want := range map[string]struct{ message, stack string }{
		"panic":                      {"panic: out of teapots", "handleRequest"},
		"panic in another goroutine": {"panic: long long", "long long"},
		"map":                        {"fatal error: concurrent use of a map", "crash_test.go"},
		"stack overflow":             {"fatal error: stack overflow", "recurse"},
		"unlock":                     {"fatal error in internal/sync.(*Mutex).unlockSlow", "handleRequest"},
		"signal":                     {"SIGQUIT: quit", "goroutine "},
		"exit":                       {},
		"kill":                       {},
	} {
		t.Run(death, func(t *testing.T) {
			r, dir := newCrashRig(t)
			die(t, "die", deathVariable+"="+death)
			check.Equal(t, "requests before the restart", len(r.backend.Requests()), 0)
			page := r.restart()
			for _, res := range r.received().resources {
				if res["service.name"] == "doomed" {
					page += "\nits own resource"
				}
			}
			wantText(t, page, "The last run", want.message, "1 log record", "its own resource")
			if again := r.restart(); strings.Contains(again, "The last run") {
				t.Errorf("after a clean run the page says:\n%s", again)
			}
			wantNoJournal(t, dir)

			got := r.received()
			request, query, crash := got.span(t, "checkout"), got.span(t, "query"), got.crash(t)
			check.Equal(t, "names", got.names, []string{"charging the card", "checkout", "query"})
			check.Equal(t, "the query's parent", query.ParentSpanID(), request.SpanID())
			check.Equal(t, "item", request.Attributes().AsRaw()["item"], any("teapot"))
			check.Equal(t, "the query is unfinished", unfinished(query), false)
			if request.EndTimestamp() < query.EndTimestamp() {
				t.Error("the request ends before its query")
			}
			// A panic ends the spans of its own goroutine. Whether that End could wait for the
			// disk depends on the machine, so one of the two forms is all that is certain.
			if death != "panic" || unfinished(request) {
				check.Equal(t, "the request is unfinished", unfinished(request), true)
				check.Equal(t, "status", request.Status().Code(), ptrace.StatusCodeError)
			} else {
				check.Equal(t, "event", request.Events().At(0).Name(), "exception")
			}

			if want.message == "" {
				check.Equal(t, "severity", crash.SeverityNumber(), plog.SeverityNumberWarn)
				return
			}
			attributes := crash.Attributes().AsRaw()
			stack, _ := attributes["exception.stacktrace"].(string)
			check.Equal(t, "severity", crash.SeverityNumber(), plog.SeverityNumberFatal)
			wantText(t, fmt.Sprint(attributes["exception.message"]), want.message)
			if wantText(t, stack, want.stack); len(stack) > 64<<10 {
				t.Errorf("the stack has %d bytes", len(stack))
			}
		})
	}
}

func TestAPanicIsReportedEvenIfNothingElseIsLeft(t *testing.T) {
	for _, name := range []string{"panic at once", "panic past Shutdown"} {
		t.Run(name, func(t *testing.T) {
			r, dir := newCrashRig(t)
			die(t, name)
			r.restart()
			wantText(t, fmt.Sprint(r.received().crash(t).Attributes().AsRaw()["exception.message"]), "teapots")
			wantNoJournal(t, dir)
		})
	}
}

func TestWithoutCrashOutputAPanicIsOnlyAWarning(t *testing.T) {
	r, _ := newCrashRig(t)
	die(t, "die without crash output")
	r.restart()
	crash := r.received().crash(t)
	check.Equal(t, "severity", crash.SeverityNumber(), plog.SeverityNumberWarn)
	check.Equal(t, "stack", crash.Attributes().AsRaw()["exception.stacktrace"], nil)
}

func TestAnExitAfterAFlushIsNoCrash(t *testing.T) {
	r, dir := newCrashRig(t)
	runProgram(t, "flush and exit")
	r.restart()
	r.received().span(t, "checkout")
	check.Equal(t, "crashes", len(r.received().crashes()), 0)
	r.wantReports()
	wantNoJournal(t, dir)
}

func TestSpansThatAreOpenAtShutdownAreSentWithoutASpool(t *testing.T) {
	r := newRig(t)
	tel := r.start()
	_, span := otel.Tracer("shop").Start(t.Context(), "stream")
	check.NoError(t, tel.Shutdown(t.Context()))
	span.End()
	got := r.received().span(t, "stream")
	check.Equal(t, "unfinished", unfinished(got), true)
	check.Equal(t, "status", got.Status().Code(), ptrace.StatusCodeUnset)
}
