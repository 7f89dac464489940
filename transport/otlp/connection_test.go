package otlp_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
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

func TestTheFileOfAuthoritiesIsReadAgainAfterAFailure(t *testing.T) {
	old, next := check.NewIdentity(t), check.NewIdentity(t)
	serve := func(t *testing.T, id check.Identity) *otlptest.Collector {
		return startCollector(t, otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{id.Certificate}}))
	}
	trust := func(t *testing.T, file string, ids ...check.Identity) {
		var all []byte
		for _, id := range ids {
			content, err := os.ReadFile(id.CertFile)
			check.NoError(t, err)
			all = append(all, content...)
		}
		check.NoError(t, os.WriteFile(file, all, 0o600))
		t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", file)
	}
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		for name, tc := range map[string]struct {
			before, after []check.Identity
			pinned        bool
			arrives       bool
		}{
			"gains one":              {before: []check.Identity{old}, after: []check.Identity{old, next}, arrives: true},
			"is empty at first":      {after: []check.Identity{next}, arrives: true},
			"is being replaced":      {before: []check.Identity{next}, arrives: true},
			"loses one":              {before: []check.Identity{old, next}, after: []check.Identity{old}},
			"an option overrides it": {before: []check.Identity{old}, after: []check.Identity{next}, pinned: true},
		} {
			t.Run(name, func(t *testing.T) {
				file, collector, opts := filepath.Join(t.TempDir(), "ca.pem"), serve(t, next), []otlp.Option{protocol}
				if tc.pinned {
					opts = append(opts, otlp.WithTLSClientConfig(&tls.Config{RootCAs: old.Pool}))
				}
				trust(t, file, tc.before...)
				collector.Always(unavailable)
				exp := openAt(t, collector.URL(), opts...)
				check.NoError(t, exp.send(t.Context(), upTo(0, 3), ""))
				trust(t, file, tc.after...)
				if !tc.arrives {
					failures := exp.Status().Failures
					check.Eventually(t, "two more tries", func() bool { return exp.Status().Failures >= failures+2 })
					check.ErrorHas(t, exp.Shutdown(expired()), "certificate")
					return
				}
				collector.Always(otlptest.Accept())
				check.NoError(t, exp.ForceFlush(t.Context()))
				check.Equal(t, "items", accepted(collector), upTo(0, 3))
			})
		}
	})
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

func TestHostAmongTheHeadersIsSentAsTheHost(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		hosts := make(chan string, 1)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { hosts <- req.Host }))
		id := check.NewIdentity(t) // which is not for that host
		server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{id.Certificate}}
		server.StartTLS()
		defer server.Close()
		exp := openAt(t, server.URL, protocol, otlp.WithTLSClientConfig(&tls.Config{RootCAs: id.Pool}),
			otlp.WithRetry(otlp.RetryConfig{}), otlp.WithHeaders(map[string]string{" Host ": "tenant.test"}))
		if err := exp.send(t.Context(), []int{1}, ""); len(hosts) == 0 { // an error is expected of gRPC, which the server does not speak
			t.Fatalf("no request arrived: %v", err)
		}
		check.Equal(t, "host", <-hosts, "tenant.test")
	})
}

func init() { childRoles["two addresses"] = exportToTwoAddresses }

// exportToTwoAddresses replaces the process's resolver by one that gives every
// name two loopback addresses, and sends to the port in args.
func exportToTwoAddresses(args []string) error {
	net.DefaultResolver.PreferGo = true
	net.DefaultResolver.Dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerDNS(server, [4]byte{127, 0, 0, 1}, [4]byte{127, 0, 0, 2})
		return client, nil
	}
	exp, err := traces.open(append(patient, otlpgrpc.WithProtocolFromEnv(), otlp.WithEndpoint("http://collector.test:"+args[0]),
		otlp.WithoutQueue(), otlp.WithPolicy(resilience.Tries(3).Base(time.Millisecond)))...)
	if err != nil {
		return err
	}
	return exp.send(context.Background(), []int{1}, "")
}

// answerDNS answers one query that comes as over TCP, after its length.
func answerDNS(conn net.Conn, addresses ...[4]byte) {
	defer conn.Close()
	query := make([]byte, 1024)
	n, _ := conn.Read(query)
	var m dnsmessage.Message
	if n < 2 || m.Unpack(query[2:n]) != nil {
		return
	}
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	for _, address := range addresses {
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: address}})
		}
	}
	if packed, err := m.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...))
	}
}

func TestTheOtherAddressOfANameIsTried(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has 127.0.0.2 without set-up")
	}
	overBothProtocols(t, func(t *testing.T, _ otlp.Option) {
		overloaded, other := startCollector(t), startCollector(t)
		overloaded.Always(unavailable)
		_, port, _ := net.SplitHostPort(overloaded.Addr())
		startProxyAt(t, "127.0.0.2:"+port, other.Addr(), nil)
		cmd := child(t, "two addresses", port)
		cmd.Env = append(cmd.Env, "NO_PROXY=*", "no_proxy=*")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		check.Equal(t, "requests", []int{len(overloaded.Requests()), len(other.Requests())}, []int{1, 1})
	})
}
