package holdfast_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestAServicesSpoolIsSentWithItsNewKey(t *testing.T) {
	const shop = "service.name=shop,service.namespace=retail,deployment.environment.name=live"
	for name, tc := range map[string]struct {
		before, after, path string
		sent                bool
	}{
		"the same service":         {shop, shop + ",service.version=2", "", true},
		"the former attribute":     {"service.name=shop,deployment.environment=live", "service.name=shop,deployment.environment.name=live", "", true},
		"no name":                  {"service.namespace=retail", "service.namespace=retail", "", false},
		"another name":             {shop, shop + ",service.name=bank", "", false},
		"another namespace":        {shop, shop + ",service.namespace=trade", "", false},
		"another environment":      {shop, shop + ",deployment.environment.name=test", "", false},
		"the same, somewhere else": {shop, shop, "/other", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "HOLDFAST_SPOOL_DIR="+t.TempDir(), "OTEL_METRICS_EXPORTER=none", "OTEL_LOGS_EXPORTER=none",
				"OTEL_RESOURCE_ATTRIBUTES="+tc.before, "OTEL_EXPORTER_OTLP_HEADERS=api-key=0123456789abcdef-old")
			r.backend.Always(otlptest.Fail(http.StatusUnauthorized, "the key has expired"))
			r.run(holdfast.WithExporterOptions(otlp.WithFlushPatience(10 * time.Millisecond)))

			r.backend.Stop() // so that no request of the first run is accepted late
			r.backend.Always(otlptest.Accept())
			check.NoError(t, r.backend.Restart())
			t.Setenv("OTEL_RESOURCE_ATTRIBUTES", tc.after)
			t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "api-key=0123456789abcdef-new")
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", r.backend.URL()+tc.path)
			check.NoError(t, r.start().ForceFlush(t.Context()))
			check.Equal(t, "sent", slices.Contains(r.received().names, "checkout"), tc.sent)
		})
	}
}
