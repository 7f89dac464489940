package otlp_test

import (
	"context"
	"encoding/base64"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestWhatAProcessLeavesIsSentOnceByTheOthers(t *testing.T) {
	for _, withSpool := range []func(string) otlp.Option{otlp.WithSpool, otlp.WithSharedSpool} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			dir := r.TempDir()
			r.collector.Script(otlptest.Throttle(10 * time.Minute))
			r.start(withSpool(dir))
			r.queue(20, 2)
			var heirs []sender
			for range 3 {
				heirs = append(heirs, open(r.T, traces, r.options(otlp.WithSharedSpool(dir))...))
			}
			r.sleep(time.Minute)
			check.Equal(r, "items taken from a running process", accepted(r.collector), nil)

			check.NoError(r, r.Shutdown(context.Background()))
			r.sleep(5 * time.Second)
			r.wantAllArrived()
			var delivered int64
			for _, heir := range heirs {
				delivered += heir.Stats().Delivered
				check.NoError(r, heir.Shutdown(context.Background()))
			}
			check.Equal(r, "delivered", delivered, 40)
			left, _ := filepath.Glob(filepath.Join(dir, "*", "*.*"))
			check.Equal(r, "files", left, nil)
		})
	}
}

func TestAdoptedLogsAndMetricsLeaveOldestFirst(t *testing.T) {
	for _, s := range []signal{logs, metrics} {
		inBubble(t, s, protobufWire, func(r *rig) {
			dir := r.fillSpool1(2, 1)
			r.collector.Always(otlptest.Throttle(time.Minute))
			var processes []sender
			for range 3 {
				r.start(otlp.WithSharedSpool(dir))
				processes = append(processes, r.sender)
			}
			for i := range 30 {
				r.sleep(time.Millisecond)
				r.sender = processes[i%3]
				r.queue(1, 1)
			}
			check.NoError(r, processes[0].Shutdown(context.Background()))
			check.NoError(r, processes[1].Shutdown(context.Background()))
			r.collector.Always(otlptest.Accept())
			r.sleep(2 * time.Minute)
			check.Equal(r, "order", accepted(r.collector), upTo(0, 32))
		})
	}
}

func TestOnlyDataForTheSameBackendIsAdopted(t *testing.T) {
	type options = []otlp.Option
	header := func(name, value string) otlp.Option { return otlp.WithHeaders(map[string]string{name: value}) }
	bearer := func(token string) otlp.Option { return header("Authorization", "Bearer "+token) }
	basic := func(pair string) otlp.Option {
		return header("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	fresh := otlp.WithHeaderFunc(func(context.Context) (map[string]string, error) { return nil, nil })
	long := strings.Repeat("k", 16)
	for name, tc := range map[string]struct {
		writer, reader options
		adopts         bool
	}{
		"the same":             {options{bearer(long)}, options{bearer(long), otlp.WithCompression(otlp.GzipCompression)}, true},
		"a new version":        {options{header("User-Agent", "shop/1")}, options{header("User-Agent", "shop/2")}, true},
		"a fallback":           {nil, options{otlp.WithFallback(otlp.WithEndpoint("spare.invalid:4318"), through(hangs))}, true},
		"another host":         {nil, options{otlp.WithEndpoint("other.invalid:4318")}, false},
		"another path":         {nil, options{otlp.WithURLPath("/other/v1/traces")}, false},
		"another tenant":       {options{header("X-Scope-OrgID", "a")}, options{header("X-Scope-OrgID", "b")}, false},
		"one named like a key": {options{header("X-Auth-Tenant", "a")}, options{header("X-Auth-Tenant", "b")}, false},
		"another token":        {options{bearer(long + "a")}, options{bearer(long + "b")}, false},
		"another user":         {options{basic("1:" + long)}, options{basic("2:" + long)}, false},
		"a token and none":     {options{bearer("1234")}, nil, false},
		"names tell apart":     {options{fresh, otlp.WithName("a")}, options{fresh, otlp.WithName("b")}, false},
		"no hash of a pin":     {options{bearer("1234")}, options{bearer("4321")}, true},
		"nor of a password":    {options{basic("administrator:1234")}, options{basic("administrator:4321")}, true},
		"nor of an org's key":  {options{header("X-Org-Key", "1234")}, options{header("X-Org-Key", "4321")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, withSpool := range []func(string) otlp.Option{otlp.WithSpool, otlp.WithSharedSpool} {
				inBubble(t, traces, protobufWire, func(r *rig) {
					dir := r.TempDir()
					r.collector.Always(otlptest.Throttle(time.Minute))
					r.start(append(tc.writer, withSpool(dir))...)
					r.queue(1, 2)
					check.NoError(r, r.Shutdown(context.Background()))
					r.collector.Always(otlptest.Accept())
					r.start(append(tc.reader, otlp.WithSharedSpool(dir))...)
					if r.sleep(time.Minute); !tc.adopts {
						r.wantStats(otlp.Stats{})
						r.wantReports("2 items of data for another endpoint", 1)
						r.wantReports("for another endpoint", 1)
						r.wantReports("holdfast spool send", 1)
						r.start(append(tc.writer, otlp.WithSharedSpool(dir))...)
					}
					r.wantAllArrived()
				})
			}
		})
	}
}

func TestTheLimitIsForAllProcessesTogether(t *testing.T) {
	const limit = 1 << 20
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.padding = noise(10_000)
		var processes []sender
		for range 3 {
			r.start(otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(limit))
			r.queue(200, 1) // 2 MB
			r.sleep(15 * time.Second)
			if space := spaceOf(r, batchFiles(r, dir)); space > limit*9/8 || space < limit*2/3 {
				r.Errorf("the directory takes %d bytes", space)
			}
			processes = append(processes, r.sender)
		}
		for i, p := range processes {
			if queued := p.Stats().Queued; queued < 25 {
				r.Errorf("process %d has kept %d batches", i, queued)
			}
		}
	})
}

func TestShutdownKeepsItsShareBesideStrandedData(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.padding = noise(10_000)
		for _, tenant := range []string{"a", "b", "c", "d"} {
			r.start(otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(256<<10), otlp.WithHeaders(map[string]string{"X-Scope-OrgID": tenant}))
			r.queue(40, 1)
			r.sleep(10 * time.Second)
			before := r.Stats()
			check.NoError(r, r.Shutdown(context.Background()))
			check.Equal(r, "stats of "+tenant, r.Stats(), before)
		}
	})
}
