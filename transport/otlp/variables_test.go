package otlp_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestTheAgeLimitAsPeopleTypeIt(t *testing.T) {
	for _, tc := range []struct {
		text string
		opts []otlp.Option
		want time.Duration
	}{
		{"90m", nil, 90 * time.Minute},
		{" 1H 30M ", nil, 90 * time.Minute},
		{"1.5 hours", nil, 90 * time.Minute},
		{"45 Secs", nil, 45 * time.Second},
		{"2 days", nil, 48 * time.Hour},
		{"2500ms", nil, 2500 * time.Millisecond},
		{" ", nil, time.Hour},
		{"90m", []otlp.Option{otlp.WithMaxAge(time.Minute)}, time.Minute},
	} {
		t.Run(tc.text, func(t *testing.T) {
			t.Setenv("HOLDFAST_MAX_AGE", tc.text)
			inBubble(t, logs, protobufWire, func(r *rig) {
				r.collector.Always(otlptest.Throttle(10 * time.Minute))
				r.start(tc.opts...)
				r.queue(1, 1)
				r.sleep(tc.want - time.Millisecond)
				check.Equal(r, "dropped early", r.Stats().Dropped, 0)
				r.sleep(2 * time.Millisecond)
				check.Equal(r, "dropped", r.Stats().Dropped, 1)
				r.wantReports("HOLDFAST", 0)
			})
		})
	}
}

func TestStrictRetriesByVariable(t *testing.T) {
	for text, strict := range map[string]bool{"TRUE": true, "1": true, "False": false, "": false} {
		t.Run(text, func(t *testing.T) {
			t.Setenv("HOLDFAST_STRICT_RETRIES", " "+text+" ")
			inBubble(t, traces, protobufWire, func(r *rig) {
				r.collector.Script(otlptest.Fail(http.StatusInternalServerError, ""))
				r.start()
				if strict {
					check.ErrorIs(r, r.export(1), otlp.ErrRejected)
				} else {
					check.ErrorIs(r, r.export(1), otlp.ErrQueued)
				}
				r.wantReports("HOLDFAST", 0)
			})
		})
	}
}

func TestABadVariableOfHoldfastsIsReportedAndIgnored(t *testing.T) {
	for name, values := range map[string][]string{
		"HOLDFAST_QUEUE_BYTES":       {"hunter22", "0", "-1 MiB", "64", "1,5 GB", "9 EiB"},
		"HOLDFAST_SPOOL_BYTES":       {"1 hunter22"},
		"HOLDFAST_MAX_AGE":           {"hunter22", "90", "0s", "-1h", "1h x", "5 mo", "999999 days"},
		"HOLDFAST_STRICT_RETRIES":    {"hunter22"},
		"HOLDFAST_FALLBACK_ENDPOINT": {"http://user:hunter22@%zz", "backup:99999"},
		"HOLDFAST_FALLBACK_HEADERS":  {"a=hunter22"},
	} {
		for _, value := range values {
			t.Run(name+"="+value, func(t *testing.T) {
				t.Setenv(name, value)
				inBubble(t, traces, protobufWire, func(r *rig) {
					r.collector.Script(unavailable)
					r.start()
					r.padding = strings.Repeat("x", 1000)
					r.queue(1, 10)
					r.sleep(time.Second)
					r.wantAllArrived()
					r.wantReports("", 1)
					r.wantReports(name+" is ignored", 1)
					r.wantReports("hunter22", 0)
				})
			})
		}
	}
}

func TestAFallbackByVariables(t *testing.T) {
	for _, tc := range []struct {
		signal   signal
		opts     []otlp.Option
		base     string
		wantPath string
	}{
		{traces, nil, "", "/v1/traces"},
		{logs, nil, "/otlp/", "/otlp/v1/logs"},
		{metrics, []otlp.Option{otlpgrpc.WithProtocolFromEnv()}, "", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"},
	} {
		t.Run(tc.signal.name, func(t *testing.T) {
			primary, fallback := startCollector(t), startCollector(t)
			primary.Always(otlptest.Throttle(time.Hour))
			env{"ENDPOINT": primary.URL(), "HEADERS": "primary=secret"}.set(t)
			if tc.opts != nil {
				env{"PROTOCOL": "grpc"}.set(t)
			}
			t.Setenv("HOLDFAST_FALLBACK_ENDPOINT", " "+fallback.URL()+tc.base+" ")
			t.Setenv("HOLDFAST_FALLBACK_HEADERS", "Tenant = blue%20sky")
			exp := open(t, tc.signal, tc.opts...)
			check.NoError(t, exp.send(t.Context(), []int{7}, ""))
			check.Eventually(t, "the fallback", func() bool { return len(accepted(fallback)) > 0 })
			req := fallback.Requests()[0]
			check.Equal(t, "request", []string{req.Path, req.Header.Get("Tenant"), req.Header.Get("Primary")}, []string{tc.wantPath, "blue sky", ""})
		})
	}
}

func TestAFallbackOptionOverridesTheVariables(t *testing.T) {
	primary, ignored, chosen := startCollector(t), startCollector(t), startCollector(t)
	t.Setenv("HOLDFAST_FALLBACK_ENDPOINT", ignored.URL())
	exp := openAt(t, primary.URL(), otlp.WithFallback(otlp.WithEndpoint(chosen.URL()), otlp.WithName("chosen")))
	var names []string
	for _, d := range exp.Status().Failover.Destinations {
		names = append(names, d.Name)
	}
	check.Equal(t, "destinations", fmt.Sprint(names), "[primary chosen]")
}

func TestFallbackHeadersThatNoFallbackGetsAreReported(t *testing.T) {
	primary, chosen := startCollector(t), startCollector(t)
	t.Setenv("HOLDFAST_FALLBACK_HEADERS", "api-key=hunter22")
	heard := listen(t)
	openAt(t, primary.URL(), otlp.WithFallback(otlp.WithEndpoint(chosen.URL())))
	check.Equal(t, "reports", len(heard.with("HOLDFAST_FALLBACK_HEADERS is ignored")), 1)
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for _, tc := range []struct {
		text string
		opts []otlp.Option
		want []int64
	}{
		{"64 MiB", nil, []int64{64 << 20, 64 << 20}},
		{" 1gb ", nil, []int64{1e9, 1e9}},
		{"1.5Gi", nil, []int64{3 << 29, 3 << 29}},
		{"1048576", nil, []int64{1 << 20, 1 << 20}},
		{"", nil, []int64{32 << 20, 1 << 30}},
		{"1gb", []otlp.Option{otlp.WithQueueBytes(1 << 20), otlp.WithSpoolBytes(2 << 20)}, []int64{1 << 20, 2 << 20}},
	} {
		t.Run(tc.text, func(t *testing.T) {
			t.Setenv("HOLDFAST_QUEUE_BYTES", tc.text)
			t.Setenv("HOLDFAST_SPOOL_BYTES", tc.text)
			inBubble(t, traces, protobufWire, func(r *rig) {
				r.start(append(tc.opts, otlp.WithSpool(r.TempDir()))...)
				check.Equal(r, "capacity", r.capacity(), tc.want)
				r.wantReports("", 0)
			})
		})
	}
}

func TestASpoolByVariableIsSharedAndSurvivesARestart(t *testing.T) {
	for _, s := range signals {
		t.Run(s.name, func(t *testing.T) {
			t.Setenv("HOLDFAST_SPOOL_DIR", " "+filepath.Join(t.TempDir(), "new")+" ")
			inBubble(t, s, protobufWire, func(r *rig) {
				r.collector.Always(unavailable)
				r.start()
				first := r.sender
				r.queue(2, 5)
				r.start() // beside the first, as in a rolling deploy
				r.queue(2, 5)
				check.NoError(r, errors.Join(first.Shutdown(r.Context()), r.Shutdown(r.Context())))

				r.collector.Always(otlptest.Accept())
				r.start()
				r.sleep(time.Minute)
				r.wantAllArrived()
				r.wantReports("HOLDFAST", 0)
			})
		})
	}
}

func TestASpoolDirectoryThatCannotBeUsedIsReportedAndDoneWithout(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check.NoError(t, os.WriteFile(file, nil, 0o600))
	t.Setenv("HOLDFAST_SPOOL_DIR", file)
	for _, w := range wires {
		t.Run(w.name, func(t *testing.T) {
			inBubble(t, logs, w, func(r *rig) {
				r.start()
				r.wantReports("HOLDFAST_SPOOL_DIR is ignored", 1)
				r.wantReports(file, 1)
				r.queue(1, 1)
				r.collector.Always(otlptest.Throttle(10 * time.Minute))
				r.queue(1, 2)
				r.sleep(time.Hour + time.Second) // the age limit is that of memory
				check.Equal(r, "delivered and dropped", []int64{r.Stats().Delivered, r.Stats().Dropped}, []int64{1, 2})
			})
		})
	}
}

func TestOptionsOverrideTheSpoolVariable(t *testing.T) {
	for reports, opt := range []otlp.Option{otlp.WithSpool(t.TempDir()), otlp.WithoutQueue()} {
		dir := t.TempDir()
		t.Setenv("HOLDFAST_SPOOL_DIR", dir)
		inBubble(t, traces, protobufWire, func(r *rig) {
			r.start(opt)
			r.wantReports("HOLDFAST_SPOOL_DIR is ignored", reports)
			files, err := os.ReadDir(dir)
			check.NoError(r, err)
			check.Equal(r, "files", len(files), 0)
		})
	}
}
