package relay_test

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestTheBackendMayChangeToAnAuthorityThatTheFileGains(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		old, next := check.NewIdentity(t), check.NewIdentity(t)
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
		t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", old.CertFile)
		collector := clitest.Collector(t, otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{next.Certificate}}))
		r := start(t, collector.URL(), t.TempDir())
		check.Equal(t, "status", r.send("waits").status, 200)
		check.Eventually(t, "a failed handshake", func() bool { return strings.Contains(r.get("/?format=json").body, "unknown authority") })

		first, err := os.ReadFile(old.CertFile)
		check.NoError(t, err)
		second, err := os.ReadFile(next.CertFile)
		check.NoError(t, err)
		check.NoError(t, os.WriteFile(old.CertFile, append(first, second...), 0o600))
		awaitSpans(t, collector, "", map[string]string{"waits": ""})
		check.NoError(t, r.stop())
	}
}
