package relay_test

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestBadFlagsAreNamedAndSecretsAreNot(t *testing.T) {
	t.Chdir(t.TempDir())
	check.NoError(t, os.WriteFile("empty", []byte(" \n"), 0o600))
	taken := startCollector(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for arg, says := range map[string]string{
		"--endpoint= ": "--endpoint", "--endpoint=a b": "--endpoint", "--fallback=a b": "--fallback", "stray": "stray",
		"--drain=-1": "--drain", "--drain=soon": "--drain", "--drain=": "--drain", "--drain=nan": "--drain",
		"--rate=0": "--rate", "--spool-mib=0": "--spool-mib", "--memory-mib=5": "--memory-mib", "--max-tenants=0": "--max-tenants",
		"--spool=~bob": "home directory", "--spool=empty": "--spool", "--grpc=" + taken.Addr(): "--grpc",
		"--tls-cert=empty": "--tls-key", "--token-file=empty": "--token-file", "--token-file=hunter2": "--token-file",
		"--allow-origin=*": "no *", "--allow-origin=shop.example": "scheme", "--allow-origin=https://a.example/app": "no path",
		"--pass-header=Authorization": "credential", "--pass-header=X-Honeycomb-Team": "credential", "--pass-header=api-key": "credential",
		"--pass-header=Cookie": "credential", "--pass-header=Content-Type": "transport", "--pass-header=X-Tenant: hunter2": "name alone",
	} {
		err := relay.Run(ended, freePorts("--endpoint", taken.URL(), arg), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", arg, err)
		}
	}
	var help strings.Builder
	check.ErrorIs(t, relay.Run(ended, []string{"-h"}, &help, io.Discard), flag.ErrHelp)
	contains(t, "the help", help.String(), "--pass-header", "127.0.0.1:4317")
}

// An exporter ignores such a variable. A relay that did so would acknowledge data for
// the default endpoint, which is its own address.
func TestAMalformedEndpointVariableStopsTheRelay(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context()) // with no data either, nothing can be sent
	cancel()
	for _, name := range []string{"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv(name, "https://user:hunter2@collector:99999")
			err := relay.Run(ended, freePorts(), io.Discard, io.Discard)
			if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
			check.NoError(t, relay.Run(ended, freePorts("--endpoint", startCollector(t).URL()), io.Discard, io.Discard))
		})
	}
}

func TestASignalWithoutAnEndpointIsRefused(t *testing.T) {
	collector := startCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL()+"/v1/traces")
	r := start(t, "", t.TempDir())
	refused := r.do(http.MethodPost, r.listen+"/v1/logs", "{}")
	check.Equal(t, "status for logs", refused.status, http.StatusNotFound)
	contains(t, "the response", refused.body, "no endpoint for logs")
	check.Equal(t, "status for spans", r.send("checkout").status, http.StatusOK)
	awaitSpans(t, collector, "", map[string]string{"checkout": ""})
}

func TestGRPC(t *testing.T) {
	collector := startCollector(t)
	r := start(t, collector.URL(), t.TempDir(), "--memory-mib=128")
	want := map[string]string{"over HTTP": ""}
	for _, name := range []string{"identity", "gzip", "zstd"} {
		check.NoError(t, r.call(r.dial(grpc.WithDefaultCallOptions(grpc.UseCompressor(name))), name).Err())
		want[name] = ""
	}
	check.Equal(t, "HTTP on gRPC's port", r.do(http.MethodPost, r.grpc+"/v1/traces", spanNamed("over HTTP")).status, 200)

	conn := r.dial()
	for _, tc := range []struct {
		method, request string
		code            codes.Code
		says            string
	}{
		{encode.Logs.Method, "", codes.OK, ""},
		{encode.Traces.Method, "\x0a\x02\x10\x01", codes.InvalidArgument, "in resourceSpans[0].scopeSpans[0]"},
		{encode.Traces.Method, strings.Repeat("\x0a\x00", 4<<20+1), codes.ResourceExhausted, "over 8 MiB"},
		{"/shop.Orders/Get", "", codes.Unimplemented, "Export"},
	} {
		answer, s := invoke(t.Context(), conn, tc.method, []byte(tc.request))
		if s.Code() != tc.code || !strings.Contains(s.Message(), tc.says) || len(answer)+len(s.Details()) > 0 {
			t.Errorf("%s %.10q: got %v, %q", tc.method, tc.request, s, answer)
		}
	}
	awaitSpans(t, collector, "", want)
}

func retryDelay(s *status.Status) time.Duration {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok && s.Code() == codes.Unavailable {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

func TestNoSenderWaitsForTheBackendAndAStopLosesNothing(t *testing.T) {
	silent, spool := startCollector(t), t.TempDir()
	silent.Always(otlptest.Hang())
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
	r, want := start(t, silent.URL(), spool), map[string]string{}
	var senders sync.WaitGroup
	for i := range 100 {
		want[fmt.Sprint(i)] = ""
		senders.Go(func() { check.Equal(t, "status", r.send(i).status, 200) })
	}
	senders.Wait()
	check.Equal(t, "ready", r.get("/readyz").status, 200)

	// The second relay overlaps the first, and has a corrected endpoint.
	collector := startCollector(t)
	second := start(t, collector.URL(), spool)
	check.Equal(t, "status", second.send("second").status, 200)
	want["second"] = ""
	silent.Stop()
	check.NoError(t, r.stop())
	contains(t, "the log", r.logged(), "spooled=100 rejected=0 dropped=0")
	awaitSpans(t, collector, "", want)
}

// bulky returns a name that does not compress to under 32 KiB.
func bulky(i int) string {
	noise := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise) // it never fails
	return hex.EncodeToString(noise)
}

func TestAFullSpoolRefusesAndKeepsAllThatItAcknowledged(t *testing.T) {
	collector := startCollector(t)
	collector.Always(unavailable)
	r, want := start(t, collector.URL(), t.TempDir(), "--spool-mib=1"), map[string]string{}
	var last response
	for i := 0; i < 40 && last.status != 503; i++ {
		if last = r.send(bulky(i)); last.status == 200 {
			want[bulky(i)] = ""
		}
	}
	check.Equal(t, "status and Retry-After", []any{last.status, last.header.Get("Retry-After")}, []any{503, "5"})
	contains(t, "the answer", last.body, "spool is full")
	check.Equal(t, "the spool was used", len(want) > 8, true)
	check.Equal(t, "gRPC's delay", retryDelay(r.call(r.dial(), bulky(99))), 5*time.Second)
	check.Equal(t, "ready and healthy", []int{r.get("/readyz").status, r.get("/healthz").status}, []int{503, 200})
	contains(t, "the metrics", r.get("/metrics").body, `holdfast_relay_requests_total{error_type="spool_full",signal="traces"} 2`)

	collector.Always(otlptest.Accept())
	awaitSpans(t, collector, "", want)
	check.Eventually(t, "readiness", func() bool { return r.get("/readyz").status == 200 })
}

func TestDropOldestTakesEverythingButWhatCouldNeverFit(t *testing.T) {
	collector := startCollector(t)
	collector.Always(unavailable)
	r := start(t, collector.URL(), t.TempDir(), "--spool-mib=1", "--drop-oldest")
	var all string
	for i := range 50 {
		check.Equal(t, "status", r.send(bulky(i)).status, 200)
		all += bulky(i)
	}
	check.Equal(t, "status of more than the whole spool", r.send(all).status, 413)
	check.Equal(t, "ready", r.get("/readyz").status, 200)
	check.Eventually(t, "the loss to be logged", func() bool { return strings.Contains(r.logged(), "spool is full (see --spool-mib)") })
	collector.Always(otlptest.Accept())
	check.NoError(t, r.stop())
	got := arrived(collector, "")
	_, hasNewest := got[bulky(49)]
	check.Equal(t, "the newest arrived, and not all", hasNewest && len(got) < 40, true)
}

func TestASpoolThatCannotBeWrittenRefusesWhatIsNotDelivered(t *testing.T) {
	collector, spool := startCollector(t), t.TempDir()
	r := start(t, collector.URL(), spool)
	traces := filepath.Join(spool, "traces")
	check.Eventually(t, "a file to take the directory's place", func() bool { // which the relay may make again
		return os.RemoveAll(traces) == nil && os.WriteFile(traces, nil, 0o600) == nil
	})
	collector.Always(unavailable)
	refused := r.send("refused")
	check.Equal(t, "status and Retry-After", []any{refused.status, refused.header.Get("Retry-After")}, []any{503, "5"})
	contains(t, "the answer", refused.body, "cannot be written")
	contains(t, "readiness", r.get("/readyz").body, "cannot be written")

	check.NoError(t, os.Remove(traces))
	check.Eventually(t, "the spool to work again", func() bool { return r.send("kept").status == 200 })
	check.Equal(t, "ready", r.get("/readyz").status, 200)
	collector.Always(otlptest.Accept())
	check.NoError(t, r.stop())
	contains(t, "the log", r.logged(), "delivered=1 spooled=0 rejected=0 dropped=0")
}

func TestTLSAndToken(t *testing.T) {
	collector, id, dir := startCollector(t), check.NewIdentity(t), t.TempDir()
	tokenFile := filepath.Join(dir, "token")
	check.NoError(t, os.WriteFile(tokenFile, []byte("Bearer hunter2\r\n"), 0o600))
	t.Setenv("HOLDFAST_RELAY_TOKEN", "of-the-variable")
	r := start(t, collector.URL(), dir, "--tls-cert", id.CertFile, "--tls-key", id.KeyFile, "--token-file", tokenFile)
	r.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: id.Pool}}
	conn := r.dial(grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(id.Pool, "")))

	for _, wrong := range []string{"", "hunter2", "Basic hunter2", "Bearer hunter22", "Bearer of-the-variable"} {
		resp := r.send("wrong", "Authorization", wrong)
		check.Equal(t, wrong, []any{resp.status, resp.header.Get("WWW-Authenticate")}, []any{401, "Bearer"})
		check.Equal(t, wrong, r.call(conn, "wrong", "authorization", wrong).Code(), codes.Unauthenticated)
	}
	check.Equal(t, "status", r.send("http", "Authorization", "bearer  hunter2").status, 200)
	check.NoError(t, r.call(conn, "grpc", "authorization", "Bearer hunter2").Err())
	awaitSpans(t, collector, "Authorization", map[string]string{"http": "", "grpc": ""})
	check.Equal(t, "without TLS", r.do(http.MethodGet, strings.Replace(r.listen, "https", "http", 1), "").status, 400)
	check.Eventually(t, "the handshake to be logged", func() bool { return strings.Contains(r.logged(), "problem=connection") })
	check.Equal(t, "the token is shown", strings.Contains(r.logged()+r.get("/?format=json").body+r.get("/metrics").body, "hunter2"), false)

	plain := start(t, collector.URL(), t.TempDir())
	check.Equal(t, "statuses", []int{plain.send("").status, plain.send("", "Authorization", "Bearer of-the-variable").status}, []int{401, 200})
}

func TestBrowsersAreAllowedByName(t *testing.T) {
	collector := startCollector(t)
	t.Setenv("HOLDFAST_RELAY_TOKEN", "hunter2")
	r := start(t, collector.URL(), t.TempDir(), "--allow-origin", " HTTPS://Shop.Example:443/, http://localhost:3000")
	for origin, allowed := range map[string]bool{
		"https://shop.example": true, "http://localhost:3000": true,
		"http://shop.example": false, "https://shop.example.test": false, "null": false,
	} {
		preflight := r.do(http.MethodOptions, r.listen+"/v1/traces", "", "Origin", origin, "Access-Control-Request-Headers", "authorization")
		resp := r.send(origin, "Origin", origin, "Authorization", "Bearer hunter2")
		want := []any{403, "", "", 403, ""}
		if allowed {
			want = []any{204, origin, "authorization", 200, origin}
		}
		check.Equal(t, origin, []any{
			preflight.status, preflight.header.Get("Access-Control-Allow-Origin"), preflight.header.Get("Access-Control-Allow-Headers"),
			resp.status, resp.header.Get("Access-Control-Allow-Origin"),
		}, want)
	}
	awaitSpans(t, collector, "", map[string]string{"https://shop.example": "", "http://localhost:3000": ""})
}

func TestRefusalsAreCountedLoggedOnceAndShown(t *testing.T) {
	r := start(t, startCollector(t).URL(), t.TempDir())
	check.Equal(t, "status", r.send("good").status, 200)
	for range 20 {
		check.Equal(t, "status", r.do(http.MethodPost, r.listen+"/v1/logs", `{"resourceLogs":7}`).status, 400)
	}
	check.Equal(t, "fewer lines than refusals", strings.Count(r.logged(), "msg=refused") < 3, true)
	contains(t, "the log", r.logged(), "problem=malformed", "in resourceLogs")
	contains(t, "the page", r.get("/?format=json").body, "20 refused in all", "in resourceLogs")
	contains(t, "the metrics", r.get("/metrics").body,
		`holdfast_relay_requests_total{error_type="malformed",signal="logs"} 20`, `holdfast_relay_requests_total{signal="traces"} 1`, "otel_sdk_exporter_span_")
	for path, want := range map[string]int{"/": 200, "/?asset=page.js": 200, "/healthz/": 200, "/readyz": 200, "/health": 404, "/metrics/x": 404} {
		check.Equal(t, path, r.get(path).status, want)
	}
}

func TestIdleConnectionsLockNobodyOut(t *testing.T) {
	r := start(t, startCollector(t).URL(), t.TempDir())
	var conns []net.Conn
	for range 40 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.page, "http://"))
		check.NoError(t, err)
		defer conn.Close()
		conns = append(conns, conn)
		fmt.Fprint(conn, "GET /?format=json HTTP/1.1\r\n")
	}
	check.Equal(t, "status", r.get("/healthz").status, 200)
	// The server's own timeout would come later than this one.
	check.NoError(t, conns[0].SetReadDeadline(time.Now().Add(time.Second)))
	_, err := io.ReadAll(conns[0])
	check.Equal(t, "the oldest is still open", os.IsTimeout(err), false)
}

func TestARelayThatSendsToItselfSaysSoAndLimitsItsRate(t *testing.T) {
	var self atomic.Pointer[url.URL]
	back := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(self.Load()) }})
	defer back.Close()
	r := start(t, back.URL, t.TempDir(), "-rate=1")
	self.Store(&url.URL{Scheme: "http", Host: strings.TrimPrefix(r.listen, "http://")})

	check.Equal(t, "status", r.send("once").status, 200)
	check.Eventually(t, "the loop to be logged", func() bool { return strings.Contains(r.logged(), "its own address") })
	check.Eventually(t, "a 429", func() bool {
		resp := r.send("fast")
		return resp.status == 429 && resp.header.Get("Retry-After") == "1"
	})
	conn := r.dial()
	check.Eventually(t, "gRPC's RetryInfo", func() bool { return retryDelay(r.call(conn, "fast")) > 0 })
}

func TestWarnsOfABackendThatAnswersWithAWebPage(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("<html><body>Welcome</body></html>"))
	}))
	t.Cleanup(site.Close)
	r := start(t, site.URL, t.TempDir())
	check.Equal(t, "status", r.send("a").status, http.StatusOK)
	check.Eventually(t, "the warning", func() bool { return strings.Contains(r.logged(), "web page") })
	contains(t, "the page", r.get("/?format=text").body, "1 queued, 0 delivered")
}
