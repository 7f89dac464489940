package checkcmd_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const prefix = "OTEL_EXPORTER_OTLP_"

// silentDNS leaves every query unanswered.
var silentDNS atomic.Bool

func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		if silentDNS.Load() {
			<-ctx.Done()
		}
		return nil, errors.New("tests have no DNS")
	}}
	clitest.Main(m)
}

func eachWire(t *testing.T, test func(t *testing.T)) {
	for _, protocol := range []string{"http/protobuf", "http/json", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv(prefix+"PROTOCOL", protocol)
			test(t)
		})
	}
}

// fails checks that the traces' endpoint fails for that cause.
func fails(t *testing.T, endpoint, cause string, parts ...string) clitest.Result {
	t.Helper()
	return clitest.Run(t, "check", "--signal", "traces", "--endpoint", endpoint).Exits(1).Prints(append(parts, "FAILED ("+cause+")")...)
}

func serverTLS(id check.Identity) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{id.Certificate}}
}

func serveHTTP(t *testing.T, config *tls.Config, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS, server.EnableHTTP2 = config, config != nil; config == nil {
		server.Start()
	} else {
		server.StartTLS()
	}
	t.Cleanup(server.Close)
	return server.URL
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveGRPC starts a server that speaks only gRPC, and has no service.
func serveGRPC(t *testing.T, opts ...grpc.ServerOption) (address string) {
	listener, server := listen(t), grpc.NewServer(opts...)
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() { server.Stop(); wg.Wait() })
	return listener.Addr().String()
}

func TestWorkingEndpointsGetNoData(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		c := clitest.Collector(t)
		t.Setenv(prefix+"ENDPOINT", " "+c.URL()+"/ ")
		t.Setenv(prefix+"COMPRESSION", "GZIP")
		t.Setenv(prefix+"LOGS_TIMEOUT", "60000")
		t.Setenv(prefix+"METRICS_TEMPORALITY_PREFERENCE", "delta")
		r := clitest.Run(t, "check").Exits(0).Prints("gzip\n", "10s (traces)", "1m0s (logs)", "delta (metrics)")
		check.Equal(t, "endpoints that work", strings.Count(r.Stdout, ": ok\n"), 3)
		check.Equal(t, "requests", len(c.Requests()), 3)
		check.Equal(t, "items", c.Items(), 0)
	})
}

func TestSpoolIsShownAndNotMade(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	t.Setenv("HOLDFAST_SPOOL_DIR", dir)
	t.Setenv("HOLDFAST_SPOOL_BYTES", "64 mib")
	clitest.Run(t, "check", "--endpoint", clitest.Collector(t).URL()).Exits(0).Prints(dir + ", up to 64 MiB")
	_, err := os.Stat(dir)
	check.ErrorIs(t, err, os.ErrNotExist)
}

func TestIgnoredVariableIsNamedOnceAndFails(t *testing.T) {
	t.Setenv(prefix+"TIMEOUT", "10s")
	r := clitest.Run(t, "check", "-endpoint", clitest.Collector(t).URL()).Exits(1).Prints(": ok")
	check.Equal(t, "mentions", strings.Count(r.Stdout, prefix+"TIMEOUT is ignored: want a whole number"), 1)
}

func TestUnusableFlags(t *testing.T) {
	clitest.Run(t, "check", "--endpoint", "http://user:hunter2@127.0.0.1:99999").Exits(1).Complains("--endpoint: the port is out of range").Hides("hunter2")
	clitest.Run(t, "check", "--signal", "profiles").Exits(2).Complains("want traces, metrics or logs")
}

func TestDNS(t *testing.T) {
	eachWire(t, func(t *testing.T) { fails(t, "http://collector.invalid:4318", "DNS") })
}

func TestSilentDNS(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		t.Setenv(prefix+"TIMEOUT", "50")
		silentDNS.Store(true)
		defer silentDNS.Store(false)
		fails(t, "http://silent.invalid:4318", "DNS")
	})
}

func TestClosedPort(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		// The local end of a connection is a port that nobody else can open meanwhile.
		conn, err := net.Dial("tcp", listen(t).Addr().String())
		check.NoError(t, err)
		defer conn.Close()
		fails(t, "http://"+conn.LocalAddr().String(), "port", "Nothing is listening")
	})
}

func TestNoAnswer(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		t.Setenv(prefix+"TIMEOUT", "50")
		fails(t, "http://"+listen(t).Addr().String(), "network", "No answer came in time")
	})
}

func TestAnotherService(t *testing.T) {
	listener := listen(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprint(conn, "SSH-2.0-test\r\n")
			conn.Close()
		}
	})
	eachWire(t, func(t *testing.T) { fails(t, "http://"+listener.Addr().String(), "port", "does not speak OTLP") })
	listener.Close()
	wg.Wait()
}

func TestTLS(t *testing.T) {
	id, stranger := check.NewIdentity(t), check.NewIdentity(t)
	mutual := serverTLS(id)
	mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, id.Pool
	eachWire(t, func(t *testing.T) {
		plain, secure, strict := clitest.Collector(t), clitest.Collector(t, otlptest.WithTLS(serverTLS(id))), clitest.Collector(t, otlptest.WithTLS(mutual))
		t.Setenv(prefix+"HEADERS", "authorization=Bearer%20s3cret-token")
		fails(t, plain.Addr(), "TLS", "does not use TLS")
		fails(t, "http://"+secure.Addr(), "TLS", "expects TLS")
		fails(t, "http://"+strict.Addr(), "TLS", "expects TLS")
		fails(t, secure.URL(), "TLS", "is not trusted")
		requests := append(plain.Requests(), secure.Requests()...)
		check.Equal(t, "other dialects were tried", len(requests) > 0, true)
		for _, request := range requests {
			check.Equal(t, "credentials sent in another dialect", request.Header.Get("Authorization"), "")
		}

		t.Setenv(prefix+"CERTIFICATE", id.CertFile)
		fails(t, strings.Replace(secure.URL(), "127.0.0.1", "localhost", 1), "TLS", "for another name")
		fails(t, strict.URL(), "TLS", "wants a client certificate")
		t.Setenv(prefix+"CLIENT_CERTIFICATE", stranger.CertFile)
		t.Setenv(prefix+"CLIENT_KEY", stranger.KeyFile)
		fails(t, strict.URL(), "TLS", "did not accept the client certificate")
		t.Setenv(prefix+"CLIENT_CERTIFICATE", id.CertFile)
		t.Setenv(prefix+"CLIENT_KEY", id.KeyFile)
		clitest.Run(t, "check", "--endpoint", strict.URL()).Exits(0).Prints("given authorities and a client certificate")
	})
}

func TestWrongProtocol(t *testing.T) {
	id := check.NewIdentity(t)
	secureGRPC := serveGRPC(t, grpc.Creds(credentials.NewTLS(serverTLS(id))))
	fails(t, "http://"+serveGRPC(t), "protocol", "speaks gRPC, not HTTP")
	fails(t, "http://"+secureGRPC, "protocol", "speaks gRPC, not HTTP", "expects TLS")
	t.Setenv(prefix+"PROTOCOL", "grpc")
	fails(t, serveHTTP(t, nil, http.NotFound), "protocol", "speaks HTTP, not gRPC")

	t.Setenv(prefix+"CERTIFICATE", id.CertFile)
	fails(t, serveHTTP(t, serverTLS(id), http.NotFound), "protocol", "speaks HTTP, not gRPC")
	t.Setenv(prefix+"PROTOCOL", "http/protobuf")
	fails(t, "https://"+secureGRPC, "protocol", "speaks gRPC, not HTTP")
}

func TestWebPageIsNoSuccess(t *testing.T) {
	fails(t, serveHTTP(t, nil, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><html>") }), "port", "web page")
}

func TestPath(t *testing.T) {
	url := serveHTTP(t, nil, http.NotFound)
	fails(t, url, "path", "nothing at this path")
	fails(t, url+"/v1/traces", "path", "is a base")
	fails(t, serveHTTP(t, nil, http.RedirectHandler("/login", http.StatusFound).ServeHTTP), "path", "redirects")
	t.Setenv(prefix+"TRACES_ENDPOINT", url)
	fails(t, "", "path", "needs the whole path")
	t.Setenv(prefix+"PROTOCOL", "grpc")
	fails(t, "http://"+serveGRPC(t), "path", "does not take this signal")
}

func TestRefusals(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		c := clitest.Collector(t)
		for _, refusal := range []struct {
			status         int
			message, cause string
		}{
			{401, "who are you", "credentials"}, {403, "not you", "credentials"}, {400, "no org id", "credentials"},
			{400, "json encoding isn't supported", "protocol"}, {400, "unsupported path", "path"},
			{400, "bad luck", "backend"}, {429, "slow down", "backend"}, {500, "oops", "backend"}, {503, "starting", "backend"},
		} {
			c.Always(otlptest.Fail(refusal.status, refusal.message))
			fails(t, c.URL(), refusal.cause, refusal.message)
		}
		c.Always(otlptest.Fail(http.StatusBadRequest, "at least one valid stream is required for ingestion"))
		clitest.Run(t, "check", "--endpoint", c.URL()).Exits(0).Prints("only the lack of data")
	})
}

func TestSecretsAndEscapesAreNotShown(t *testing.T) {
	const inPath = "ZaVnC4dhaV39Tn37ZaVnC4dhaV39"
	basic := base64.StdEncoding.EncodeToString([]byte("user:hunter2"))
	eachWire(t, func(t *testing.T) {
		c := clitest.Collector(t)
		c.Decide(func(r otlptest.Request) otlptest.Reply {
			return otlptest.Fail(http.StatusUnauthorized, "\x1b[2Jbad "+r.Header.Get("Authorization")+" hunter2\nkey=a%2Bb%2Fc99 at "+r.Path)
		})
		t.Setenv(prefix+"HEADERS", "Authorization=Basic%20"+basic+",x-api-key=a+b/c99,dg9rzw4xmg==")
		endpoint := "http://me:urlpassword@" + c.Addr() + "/" + inPath + "?key=inquery"
		fails(t, endpoint, "credentials", "authorization=[redacted]", "did not accept").
			Hides(basic, "hunter2", "c99", "dg9rzw4xmg", inPath, "urlpassword", "inquery", "\x1b", "\nkey=")
	})
}

func TestFallback(t *testing.T) {
	eachWire(t, func(t *testing.T) {
		primary, fallback := clitest.Collector(t), clitest.Collector(t)
		t.Setenv(prefix+"ENDPOINT", primary.URL())
		t.Setenv("HOLDFAST_FALLBACK_ENDPOINT", fallback.URL())
		t.Setenv("HOLDFAST_FALLBACK_HEADERS", "api-key=fallback-secret")
		clitest.Run(t, "check").Exits(0).Prints("fallback headers", "api-key=[redacted]")
		check.Equal(t, "requests to the fallback", len(fallback.Requests()), 3)

		fallback.Always(otlptest.Fail(http.StatusForbidden, "not fallback-secret"))
		clitest.Run(t, "check").Exits(1).Prints("FAILED (credentials)", "Check HOLDFAST_FALLBACK_HEADERS").Complains("3 of 6").Hides("fallback-secret")

		t.Setenv("HOLDFAST_FALLBACK_ENDPOINT", clitest.Collector(t, otlptest.WithTLS(serverTLS(check.NewIdentity(t)))).URL())
		clitest.Run(t, "check").Exits(1).Prints("FAILED (TLS)", "A fallback takes no certificate")
	})
}

func TestInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := clitest.Collector(t)
	c.Decide(func(otlptest.Request) otlptest.Reply { cancel(); return otlptest.Hang() })
	clitest.RunContext(ctx, t, "check", "--endpoint", c.URL()).Exits(1).Complains("interrupted").Hides("FAILED")
}
