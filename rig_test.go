package holdfast_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// programVariable makes the test binary run one of programs in place of the tests.
const programVariable = "TEST_PROGRAM"

// programs need a process in which nothing has been installed yet.
var programs = map[string]func(){}

func TestMain(m *testing.M) {
	if name := os.Getenv(programVariable); name != "" {
		programs[name]()
		return
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOLDFAST_") {
			_ = os.Unsetenv(name)
		}
	}
	resource.Default() // which would otherwise keep the first test's variables
	m.Run()
}

// runProgram runs one of programs with the test's variables.
func runProgram(t *testing.T, name string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), programVariable+"="+name, "GORACE=atexit_sleep_ms=0"), &out, &errOut
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &errOut)
	}
	return out.String(), errOut.String()
}

// A rig is a backend that the variables point at, and the reports of one test.
type rig struct {
	*testing.T
	backend *otlptest.Collector
	opts    []holdfast.Option

	mu       sync.Mutex
	reported []string
}

// newRig also sets variables, each given as name=value.
func newRig(t *testing.T, variables ...string) *rig { return newRigWith(t, nil, variables) }

// newRigInMemory is newRig for a bubble.
func newRigInMemory(t *testing.T, variables ...string) *rig {
	r := newRigWith(t, []otlptest.Option{otlptest.InMemory()}, variables)
	client := &http.Client{Transport: &http.Transport{DialContext: r.backend.Dial}}
	r.opts = []holdfast.Option{holdfast.WithExporterOptions(otlp.WithHTTPClient(client))}
	return r
}

func newRigWith(t *testing.T, opts []otlptest.Option, variables []string) *rig {
	backend, err := otlptest.Start(opts...)
	check.NoError(t, err)
	t.Cleanup(backend.Stop)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.URL())
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	r := &rig{T: t, backend: backend}
	otel.SetErrorHandler(r)
	return r
}

func (r *rig) Handle(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported = append(r.reported, err.Error())
}

// wantReports checks that there was one report for each part, and no other.
func (r *rig) wantReports(parts ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.reported, parts, strings.Contains) {
		r.Errorf("got the reports %q, want ones with %q", r.reported, parts)
	}
}

func (r *rig) start(opts ...holdfast.Option) *holdfast.Telemetry {
	r.Helper()
	tel, err := holdfast.Start(r.Context(), slices.Concat(r.opts, opts)...)
	check.NoError(r, err)
	r.Cleanup(func() { check.NoError(r, tel.Shutdown(context.Background())) })
	return tel
}

// run starts, emits one of each signal and shuts down.
func (r *rig) run(opts ...holdfast.Option) {
	r.Helper()
	tel := r.start(opts...)
	emit()
	check.NoError(r, tel.Shutdown(r.Context()))
}

// emit makes a span, a data point and a log record with the global providers.
func emit() {
	ctx, span := otel.Tracer("shop").Start(context.Background(), "checkout")
	defer span.End()
	span.SetAttributes(attribute.String("item", "teapot"))
	orders, _ := otel.Meter("shop").Int64Counter("orders") // its name is valid
	orders.Add(ctx, 1)
	var record log.Record
	record.SetBody(attribute.StringValue("order placed"))
	record.AddAttributes(attribute.String("item", "teapot"))
	otel.Logger("shop").Emit(ctx, record)
}

var allSignals = []string{"checkout", "order placed", "orders"}

// received is what a backend has accepted.
type received struct {
	// names are those of the program's items, sorted and without repeats.
	names     []string
	paths     []string
	resources []map[string]any
	spans     []ptrace.Span // holdfast's too
	records   []plog.LogRecord
}

func (r *rig) received() (got received) {
	add := func(scope, name string) {
		if scope == "shop" {
			got.names = append(got.names, name)
		}
	}
	for _, req := range r.backend.Requests() {
		if !req.Accepted {
			continue
		}
		got.paths = append(got.paths, req.Path)
		for _, res := range req.Traces.ResourceSpans().All() {
			got.resources = append(got.resources, res.Resource().Attributes().AsRaw())
			for _, scope := range res.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					add(scope.Scope().Name(), span.Name())
					got.spans = append(got.spans, span)
				}
			}
		}
		for _, res := range req.Metrics.ResourceMetrics().All() {
			got.resources = append(got.resources, res.Resource().Attributes().AsRaw())
			for _, scope := range res.ScopeMetrics().All() {
				for _, m := range scope.Metrics().All() {
					add(scope.Scope().Name(), m.Name())
				}
			}
		}
		for _, res := range req.Logs.ResourceLogs().All() {
			got.resources = append(got.resources, res.Resource().Attributes().AsRaw())
			for _, scope := range res.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					add(scope.Scope().Name(), record.Body().Str())
					got.records = append(got.records, record)
				}
			}
		}
	}
	got.names, got.paths = slices.Compact(slices.Sorted(slices.Values(got.names))), slices.Compact(slices.Sorted(slices.Values(got.paths)))
	return got
}

// pageData returns the JSON behind the page.
func pageData(tel *holdfast.Telemetry) string {
	w := httptest.NewRecorder()
	tel.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	return w.Body.String()
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
