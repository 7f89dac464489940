package otlp_test

import (
	"crypto/tls"
	"os"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func overBothProtocols(t *testing.T, test func(t *testing.T, protocol otlp.Option)) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			test(t, otlpgrpc.WithProtocolFromEnv())
		})
	}
}

func TestADeadConnectionIsRedialed(t *testing.T) {
	id := check.NewIdentity(t)
	secure := otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{id.Certificate}}) // and so HTTP/2
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		old, current := startCollector(t, secure), startCollector(t, secure)
		p := startProxy(t, old.Addr(), nil)
		exp := openAt(t, "https://"+p.Addr().String(), protocol, otlp.WithTimeout(time.Second), otlp.WithTLSClientConfig(&tls.Config{RootCAs: id.Pool}))
		deliver(t, exp)
		p.moveTo(current.Addr())
		deliver(t, exp)
		check.Equal(t, "items at the new address", accepted(current)[:3], upTo(0, 3))
	})
}

func TestAFailingHostIsLeftForTheOneThatTheNameNowHas(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		old, current := startCollector(t), startCollector(t)
		p := startProxy(t, old.Addr(), nil)
		old.Decide(func(otlptest.Request) otlptest.Reply {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.target = current.Addr() // the present connection stays good
			return unavailable
		})
		deliver(t, openAt(t, "http://"+p.Addr().String(), protocol))
		check.Equal(t, "requests", []int{len(old.Requests()), len(current.Requests())}, []int{1, 1})
	})
}

func TestAFailedHandshakeKeepsTheBatchForTheNextCertificate(t *testing.T) {
	server, valid := check.NewIdentity(t), check.NewIdentity(t)
	for name, configure := range map[string]func(*testing.T, check.Identity) otlp.Option{
		"option": func(_ *testing.T, id check.Identity) otlp.Option {
			return otlp.WithClientCertificate(id.CertFile, id.KeyFile)
		},
		"variables": func(t *testing.T, id check.Identity) otlp.Option {
			t.Setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_CERTIFICATE", id.CertFile)
			t.Setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", id.KeyFile)
			return quickly
		},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
				collector := startCollector(t, otlptest.WithTLS(&tls.Config{
					Certificates: []tls.Certificate{server.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: valid.Pool,
				}))
				t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", server.CertFile)
				revoked := check.NewIdentity(t)
				exp := openAt(t, collector.URL(), protocol, configure(t, revoked))
				check.NoError(t, exp.send(t.Context(), upTo(0, 3), ""))
				check.Equal(t, "state", exp.Status().State, telemetry.StateFailing)

				for from, to := range map[string]string{valid.CertFile: revoked.CertFile, valid.KeyFile: revoked.KeyFile} {
					content, err := os.ReadFile(from)
					check.NoError(t, err)
					check.NoError(t, os.WriteFile(to, content, 0o600))
				}
				check.NoError(t, exp.ForceFlush(t.Context()))
				check.Equal(t, "items", accepted(collector), upTo(0, 3))
			})
		})
	}
}

func TestAnUntrustedServerGetsNothingAndLosesNothing(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		collector := startCollector(t, otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{check.NewIdentity(t).Certificate}}))
		exp := openAt(t, collector.URL(), protocol, otlp.WithTLSClientConfig(&tls.Config{RootCAs: check.NewIdentity(t).Pool}))
		check.NoError(t, exp.send(t.Context(), upTo(0, 3), ""))
		check.Equal(t, "stats", exp.Stats(), otlp.Stats{Queued: 3})
		check.ErrorHas(t, exp.Shutdown(expired()), "certificate")
	})
}
