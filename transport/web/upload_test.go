package web_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

func echo(w http.ResponseWriter, r *http.Request) {
	sent, _ := io.ReadAll(r.Body)
	_, _ = w.Write(sent)
}

func TestAnUploadThatMakesProgressIsNotTimedOut(t *testing.T) {
	const size = 6 << 20
	slowServer := func(_ http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil; time.Sleep(3 * time.Second / 48) {
			_, err = io.CopyN(io.Discard, r.Body, size/48)
		}
	}
	large := make([]byte, size)
	for name, tc := range map[string]struct {
		handle http.HandlerFunc
		body   func() io.Reader
	}{
		"a slow source": {store, func() io.Reader { return drip(3) }},
		"a slow link":   {slowServer, func() io.Reader { return bytes.NewReader(large) }},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				transport := web.NewTransport(serve(tc.handle), resilience.Tries(1), web.WithAttemptTimeout(2*time.Second),
					web.WithBreakerPerHost(5, time.Hour, resilience.WithSlowCalls(time.Second)))
				for range 6 {
					began := time.Now()
					_, _, err := fetch(transport, newRequest(t, http.MethodPut, target, tc.body()))
					check.NoError(t, err)
					check.Equal(t, "took 3 s", time.Since(began) >= 3*time.Second, true)
				}
			})
		})
	}
}

func TestAnUploadThatStallsIsTimedOut(t *testing.T) {
	for name, tc := range map[string]struct {
		handle http.HandlerFunc
		body   func() io.Reader
		want   int
	}{
		"in the server": {takes(time.Minute), func() io.Reader { return io.LimitReader(zeros{}, 1<<30) }, failure},
		"at its source": {hang, func() io.Reader { return io.MultiReader(drip(1), slowly{zeros{}, 10 * time.Second}) }, neither},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker := failedOnce(t)
				transport := web.NewTransport(serve(tc.handle), policy, web.WithAttemptTimeout(2*time.Second), web.WithBreaker(breaker))
				_, _, err := fetch(transport, newRequest(t, http.MethodPut, target, tc.body()))
				check.ErrorIs(t, err, context.DeadlineExceeded)
				check.Equal(t, "failures", breaker.Status().Failures, tc.want)
				time.Sleep(time.Hour)
			})
		})
	}
}

// stream is a body that cannot be rewound, and fails once it is closed.
type stream struct {
	io.Reader
	closes atomic.Int64
}

func (s *stream) Read(p []byte) (int, error) {
	if s.closes.Load() > 0 {
		return 0, os.ErrClosed
	}
	return s.Reader.Read(p)
}

func (s *stream) Close() error {
	s.closes.Add(1)
	return nil
}

func TestARequestThatWasNeverSentIsRetried(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"refused":      func(context.Context) error { return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED} },
		"no such host": func(context.Context) error { return &net.DNSError{IsNotFound: true} },
		"timed out":    func(context.Context) error { time.Sleep(time.Minute); return io.EOF },
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				once := &stream{Reader: strings.NewReader("order")}
				for _, body := range []io.Reader{strings.NewReader("order"), once} {
					base := serve(echo).(*http.Transport)
					var dials atomic.Int64
					dial := base.DialContext
					base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
						if dials.Add(1) < 3 {
							return nil, fail(ctx)
						}
						return dial(ctx, network, address)
					}
					_, text, err := fetch(web.NewTransport(base, policy, web.WithAttemptTimeout(time.Second)), newRequest(t, http.MethodPost, target, body))
					check.NoError(t, err)
					check.Equal(t, "body", text, "order")
				}
				time.Sleep(time.Hour)
				check.Equal(t, "closes", once.closes.Load(), 1)
			})
		})
	}
}

func TestAPostToAClosedPortIsRetried(t *testing.T) {
	server, rec := start(t, obey), spantest.New()
	server.Close()
	body := &stream{Reader: strings.NewReader("order")}
	_, _, err := fetch(web.NewTransport(server.Client().Transport, policy, web.WithTracerProvider(rec.TracerProvider)), newRequest(t, http.MethodPost, server.URL, body))
	check.ErrorIs(t, err, resilience.ErrExhausted)
	check.Equal(t, "attempts and closes", []int{len(rec.Attempts()), int(body.closes.Load())}, []int{4, 1})
}

func TestAPostThatMayHaveBeenSentIsNotRetried(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		var requests atomic.Int64
		base := serve(func(http.ResponseWriter, *http.Request) {
			requests.Add(1)
			panic(http.ErrAbortHandler)
		})
		redials := testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
			_, _, _ = fetch(base, req)
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		})
		for _, base := range []http.RoundTripper{base, redials} {
			_, _, err := fetch(web.NewTransport(base, policy), newRequest(t, http.MethodPost, target, strings.NewReader("order")))
			check.Equal(t, "failed, and requests", []any{err != nil, requests.Swap(0)}, []any{true, int64(1)})
		}
	})
}

func TestAFileIsSentAgainFromWhereItStood(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "file"), strings.Repeat("0123456789", 20_000)
	check.NoError(t, os.WriteFile(path, []byte("skip"+content), 0o600))
	for _, h2 := range []bool{false, true} {
		var requests atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch requests.Add(1) {
			case 1: // in mid-upload
				panic(http.ErrAbortHandler)
			case 2:
				store(w, r)
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				echo(w, r)
			}
		}))
		server.EnableHTTP2 = h2
		server.StartTLS()
		defer server.Close()

		file, err := os.Open(path)
		check.NoError(t, err)
		_, err = file.Seek(int64(len("skip")), io.SeekStart)
		check.NoError(t, err)
		_, text, err := fetch(web.NewTransport(server.Client().Transport, policy), newRequest(t, http.MethodPut, server.URL, file))
		check.NoError(t, err)
		check.Equal(t, "same content, and requests", []any{text == content, requests.Load()}, []any{true, int64(3)})
		check.Eventually(t, "the file to be closed", func() bool {
			_, err := file.Stat()
			return err != nil
		})
	}
}

func TestAPipeIsSentOnce(t *testing.T) {
	pipe, writer, err := os.Pipe()
	check.NoError(t, err)
	defer writer.Close()
	base := newFake(reply{status: 503})
	status, _, err := fetch(web.NewTransport(base, policy), newRequest(t, http.MethodPut, target, pipe))
	check.NoError(t, err)
	check.Equal(t, "status and requests", []int{status, len(base.sentAt)}, []int{503, 1})
	check.ErrorIs(t, pipe.Close(), os.ErrClosed)
}
