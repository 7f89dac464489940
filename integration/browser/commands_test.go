package browser_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestACommandSendsAsItsExporterDid(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, spool := open(t, rec), t.TempDir()
	backends := map[string]*otlptest.Collector{}
	for name, c := range map[string]struct {
		start  func(context.Context, ...otlp.Option) (*otlp.TraceExporter, error)
		option otlp.Option
	}{
		"over gRPC":   {otlpgrpc.NewTraceExporter, otlp.WithInsecure()},
		"to its path": {otlp.NewTraceExporter, otlp.WithURLPath("/ingest/traces")},
		"as JSON":     {otlp.NewTraceExporter, otlp.WithEncoding(otlp.EncodingJSON)},
	} {
		backend := startBackend(t)
		backend.Script(otlptest.Fail(http.StatusBadRequest, "not yet"))
		exp, err := c.start(t.Context(), otlp.WithEndpoint(backend.Addr()), otlp.WithInsecure(), otlp.WithName(name),
			otlp.WithSharedSpool(spool), otlp.WithStrictRetries(), otlp.WithoutGaps(), c.option)
		check.NoError(t, err)
		defer func() { check.NoError(t, exp.Shutdown(t.Context())) }()
		rec.Watch(exp)
		_ = exp.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "work"}}.Snapshots()) // the page tells of it
		backends[name] = backend
	}
	p.shows("#headline", "3 items lost", " 3 items on disk")
	for name, backend := range backends {
		check.Equal(t, "items that another's command sent", backend.Items(), 0)
		p.shows(".loss:has(code)", name, backend.Addr())
		p.runCommand(name)
		var requests []string
		for _, req := range backend.Requests() {
			requests = append(requests, req.Path+" "+req.Header.Get("Content-Type"))
		}
		check.Equal(t, "the requests "+name, requests, []string{requests[0], requests[0]})
		check.Equal(t, "items", backend.Items(), 1)
	}
	p.shows("#headline", "Nothing is lost.")
}

func TestDataStrandedByANewKey(t *testing.T) {
	t.Parallel()
	rec, backend, spool := view.NewRecorder(), startBackend(t), t.TempDir()
	p, key := open(t, rec), func(key string) otlp.Option { return otlp.WithHeaders(map[string]string{"authorization": key}) }
	backend.Always(otlptest.Fail(http.StatusUnauthorized, "revoked"))
	before, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpoint(backend.Addr()), otlp.WithInsecure(),
		otlp.WithSharedSpool(spool), key("old"), otlp.WithFlushPatience(time.Millisecond))
	check.NoError(t, err)
	_ = before.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "a"}, {Name: "b"}}.Snapshots()) // they are queued
	check.NoError(t, before.Shutdown(t.Context()))

	backend.Always(otlptest.Accept())
	export(t, rec, backend, otlp.WithSharedSpool(spool), key("new"))
	p.shows("#headline.unsure", "Nothing is failing. 2 items on disk, not being sent.")
	p.shows(".loss", "2 items stranded", "the first expires in", "--endpoint URL", "Put that backend's address in place of URL")
	p.photograph("stranded")
}
