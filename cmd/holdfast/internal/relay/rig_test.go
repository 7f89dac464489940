package relay_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var unavailable = otlptest.Fail(http.StatusServiceUnavailable, "upgrading")

func startCollector(t *testing.T) *otlptest.Collector {
	collector, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(collector.Stop)
	return collector
}

// A running relay is one in this process. Such tests cannot be parallel, since a
// relay takes the error handler.
type running struct {
	*testing.T
	listen, grpc, page string
	client             *http.Client
	stop               func() error

	mu  sync.Mutex
	log strings.Builder
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *running) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func freePorts(args ...string) []string {
	return append([]string{"--listen=0", "-grpc", " http://127.0.0.1:0/ ", "--page", "127.0.0.1:0"}, args...)
}

func start(t *testing.T, endpoint, spool string, args ...string) *running {
	r := &running{T: t, client: &http.Client{Transport: new(http.Transport)}}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- relay.Run(ctx, freePorts(slices.Concat([]string{"--drain=1", "--endpoint", endpoint, "--spool", spool}, args)...), io.Discard, r)
	}()
	r.stop = sync.OnceValue(func() error {
		r.client.CloseIdleConnections()
		cancel()
		return <-ended
	})
	t.Cleanup(func() { check.NoError(t, r.stop()) })
	check.Eventually(t, "the relay to start", func() bool { return len(ended) > 0 || strings.Contains(r.logged(), "msg=started") })
	if len(ended) > 0 {
		t.FailNow() // the cleanup says why
	}
	for flag, address := range map[string]*string{"listen": &r.listen, "grpc": &r.grpc, "page": &r.page} {
		*address = regexp.MustCompile(flag + `=(\S+)`).FindStringSubmatch(r.logged())[1]
	}
	return r
}

type response struct {
	status int
	header http.Header
	body   string
}

// do takes headers as names and values in turn.
func (r *running) do(method, url, body string, headers ...string) response {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), method, url, strings.NewReader(body))
	check.NoError(r, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		r.Error(err)
		return response{}
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body) // what is missing shows in the comparison
	return response{resp.StatusCode, resp.Header, string(text)}
}

func (r *running) get(path string) response { return r.do(http.MethodGet, r.page+path, "") }

func spanNamed(name any) string {
	return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"%v"}]}]}]}`, name)
}

// send posts one span.
func (r *running) send(name any, headers ...string) response {
	return r.do(http.MethodPost, r.listen+"/v1/traces", spanNamed(name), headers...)
}

func (r *running) dial(opts ...grpc.DialOption) *grpc.ClientConn {
	_, address, _ := strings.Cut(r.grpc, "://")
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, opts...)...)
	check.NoError(r, err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

// invoke makes a call with any bytes, and returns those of the answer.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, request []byte) ([]byte, *status.Status) {
	var in, out emptypb.Empty
	in.ProtoReflect().SetUnknown(request)
	err := conn.Invoke(ctx, method, &in, &out)
	return out.ProtoReflect().GetUnknown(), status.Convert(err)
}

// call is send over gRPC.
func (r *running) call(conn *grpc.ClientConn, name any, headers ...string) *status.Status {
	request, _, err := decode.FromJSON(encode.Traces, []byte(spanNamed(name)), 1<<30)
	check.NoError(r, err)
	_, s := invoke(metadata.AppendToOutgoingContext(r.Context(), headers...), conn, encode.Traces.Method, request)
	return s
}

// arrived returns the name of each span that the collector accepted, and the value
// that its request had for a header.
func arrived(collector *otlptest.Collector, header string) map[string]string {
	spans := map[string]string{}
	for _, req := range collector.Requests() {
		for _, resource := range req.Traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					if req.Accepted && span.Name() != telemetry.CanaryName {
						spans[span.Name()] = req.Header.Get(header)
					}
				}
			}
		}
	}
	return spans
}

func awaitSpans(t *testing.T, collector *otlptest.Collector, header string, want map[string]string) {
	t.Helper()
	check.Eventually(t, "the spans", func() bool {
		got := arrived(collector, header)
		for name := range want {
			if _, ok := got[name]; !ok {
				return false
			}
		}
		return true
	})
	check.Equal(t, "spans", arrived(collector, header), want)
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %.3000s", what, part, text)
		}
	}
}
