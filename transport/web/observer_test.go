package web_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

// halfOpen returns a breaker whose next call is its probe.
func halfOpen(t *testing.T) *resilience.Breaker {
	breaker := resilience.NewBreaker(1, time.Nanosecond, resilience.WithProbeTimeout(time.Hour))
	check.ErrorIs(t, breaker.Do(t.Context(), func(context.Context) error { return io.EOF }), io.EOF)
	awaitState(t, breaker, resilience.HalfOpen)
	return breaker
}

func start(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

// unwrapOnly is the writer of a middleware that relies on ResponseController.
type unwrapOnly struct{ http.ResponseWriter }

func (w unwrapOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// eachWriter runs test with the guards first in the chain, and behind unwrapOnly.
func eachWriter(t *testing.T, test func(t *testing.T, breaker *resilience.Breaker, guard func(http.HandlerFunc) http.Handler)) {
	for name, wrap := range map[string]func(http.ResponseWriter) http.ResponseWriter{
		"direct":      func(w http.ResponseWriter) http.ResponseWriter { return w },
		"unwrap only": func(w http.ResponseWriter) http.ResponseWriter { return unwrapOnly{w} },
	} {
		t.Run(name, func(t *testing.T) {
			breaker := halfOpen(t)
			test(t, breaker, func(h http.HandlerFunc) http.Handler {
				guarded := web.Circuit(breaker)(web.Shed(resilience.NewBulkhead(1))(h))
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { guarded.ServeHTTP(wrap(w), r) })
			})
		})
	}
}

func TestAStreamDoesNotHoldTheProbe(t *testing.T) {
	lines := strings.Repeat("tick\n", 20_000)
	for name, stream := range map[string]func(w http.ResponseWriter, rest io.Reader){
		"flushed": func(w http.ResponseWriter, _ io.Reader) {
			_, _ = io.WriteString(w, "tick\n")
			_ = http.NewResponseController(w).Flush()
		},
		"written": func(w http.ResponseWriter, _ io.Reader) { _, _ = w.Write([]byte(lines)) },
		"copied": func(w http.ResponseWriter, rest io.Reader) {
			_, _ = io.Copy(w, struct{ io.Reader }{io.MultiReader(strings.NewReader(lines), rest)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWriter(t, func(t *testing.T, breaker *resilience.Breaker, guard func(http.HandlerFunc) http.Handler) {
				rest, end := io.Pipe()
				defer end.Close()
				server := start(t, guard(func(w http.ResponseWriter, _ *http.Request) {
					stream(w, rest)
					_, _ = io.Copy(io.Discard, rest)
				}))
				resp, err := server.Client().Get(server.URL)
				check.NoError(t, err)
				defer resp.Body.Close()
				line, err := bufio.NewReader(resp.Body).ReadString('\n')
				check.NoError(t, err)
				check.Equal(t, "first line", line, "tick\n")
				awaitState(t, breaker, resilience.Closed) // while the handler is still running
			})
		})
	}
}

func awaitState(t *testing.T, breaker *resilience.Breaker, want resilience.State) {
	t.Helper()
	check.Eventually(t, "the breaker to be "+want.String(), func() bool { return breaker.State() == want })
}

func TestAnUpgradeWorksAndDoesNotHoldTheProbe(t *testing.T) {
	eachWriter(t, func(t *testing.T, breaker *resilience.Breaker, guard func(http.HandlerFunc) http.Handler) {
		server := start(t, guard(func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, rw)
		}))
		req := newRequest(t, http.MethodGet, server.URL, nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		// The retrying transport must leave the body writable, too.
		resp, err := web.NewTransport(server.Client().Transport, policy).RoundTrip(req)
		check.NoError(t, err)
		defer resp.Body.Close()

		_, err = io.WriteString(resp.Body.(io.Writer), "ping\n")
		check.NoError(t, err)
		line, err := bufio.NewReader(resp.Body).ReadString('\n')
		check.NoError(t, err)
		check.Equal(t, "echo", line, "ping\n")
		check.Equal(t, "state", breaker.State(), resilience.Closed)
	})
}

func TestTheFinalStatusCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		handle        func(http.ResponseWriter)
		informational []int
		status        int
		failures      int
	}{
		"hints, then a failure": {func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusBadGateway)
		}, []int{103}, 502, 1},
		"hints, then nothing": {func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) }, []int{103}, 200, 0},
		"a status too late to send": {func(w http.ResponseWriter) {
			_, _ = io.WriteString(w, "fine")
			w.WriteHeader(http.StatusInternalServerError)
		}, nil, 200, 0},
		"a status after a flush": {func(w http.ResponseWriter) {
			w.(http.Flusher).Flush()
			w.WriteHeader(http.StatusInternalServerError)
		}, nil, 200, 0},
		"a streamed failure": {func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusInternalServerError)
			w.(http.Flusher).Flush()
		}, nil, 500, 1},
		"a copy that fails at once": {func(w http.ResponseWriter) {
			_, _ = io.Copy(w, iotest.ErrReader(errors.New("no disk")))
			w.WriteHeader(http.StatusInternalServerError)
		}, nil, 500, 1},
	} {
		t.Run(name, func(t *testing.T) {
			breaker := new(resilience.Breaker)
			server := start(t, web.Circuit(breaker)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { tc.handle(w) })))
			var informational []int
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
					informational = append(informational, code)
					return nil
				},
			})
			status, _, err := fetch(server.Client().Transport, newRequest(t, http.MethodGet, server.URL, nil).WithContext(ctx))
			check.NoError(t, err)
			check.Equal(t, "informational", informational, tc.informational)
			check.Equal(t, "status", status, tc.status)
			check.Equal(t, "failures", breaker.Status().Failures, tc.failures)
		})
	}
}

// sendfiler notes what its ReadFrom is given.
type sendfiler struct {
	*httptest.ResponseRecorder
	src io.Reader
}

func (w *sendfiler) ReadFrom(src io.Reader) (int64, error) {
	w.src = src
	return io.Copy(w.ResponseRecorder, src)
}

func TestSendfileStillGetsTheFile(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "file"), strings.Repeat("0123456789", 1000)
	check.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	for name, handle := range map[string]http.HandlerFunc{
		"ServeFile": func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) },
		"with no status": func(w http.ResponseWriter, _ *http.Request) {
			f, err := os.Open(path)
			check.NoError(t, err)
			defer f.Close()
			n, err := io.CopyN(w, f, int64(len(content)))
			check.NoError(t, err)
			check.Equal(t, "copied", n, int64(len(content)))
		},
	} {
		w := &sendfiler{ResponseRecorder: httptest.NewRecorder()}
		web.Circuit(new(resilience.Breaker))(web.Shed(resilience.NewBulkhead(1))(handle)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		check.Equal(t, name, w.Body.String(), content)
		// These are the two types that package net needs to see.
		if _, ok := w.src.(*io.LimitedReader).R.(*os.File); !ok {
			t.Errorf("%s: the file was wrapped", name)
		}
	}
}

func TestTheWriterKeepsItsInterfacesAndGainsNone(t *testing.T) {
	abilities := func(w http.ResponseWriter) [4]bool {
		_, flushes := w.(http.Flusher)
		_, hijacks := w.(http.Hijacker)
		_, readsFrom := w.(io.ReaderFrom)
		return [4]bool{flushes, hijacks, readsFrom, http.NewResponseController(w).SetWriteDeadline(time.Time{}) == nil}
	}
	compare := http.HandlerFunc(func(outer http.ResponseWriter, r *http.Request) {
		web.Circuit(new(resilience.Breaker))(web.Shed(resilience.NewBulkhead(1))(http.HandlerFunc(func(inner http.ResponseWriter, _ *http.Request) {
			check.Equal(t, r.Proto, abilities(inner), abilities(outer))
			inner.WriteHeader(http.StatusNoContent)
		}))).ServeHTTP(outer, r)
	})
	h2 := httptest.NewUnstartedServer(compare)
	h2.EnableHTTP2 = true
	h2.StartTLS()
	defer h2.Close()
	for _, server := range []*httptest.Server{start(t, compare), h2} {
		status, _, err := fetch(server.Client().Transport, newRequest(t, http.MethodGet, server.URL, nil))
		check.NoError(t, err)
		check.Equal(t, "status", status, http.StatusNoContent)
	}
}
