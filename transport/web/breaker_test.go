package web_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

// How a call leaves the count of a breaker that had one failure.
const (
	success = iota
	neither
	failure
)

func failedOnce(t *testing.T, opts ...resilience.Option) *resilience.Breaker {
	breaker := resilience.NewBreaker(0, 0, opts...)
	_ = breaker.Do(t.Context(), func(context.Context) error { return io.EOF })
	return breaker
}

// leavingAfter returns a request whose client cancels it after d.
func leavingAfter(t *testing.T, d time.Duration, method string, body io.Reader) *http.Request {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	return newRequest(t, method, target, body).WithContext(ctx)
}

func breaks(w http.ResponseWriter, _ *http.Request) {
	send(w, "so far")
	panic(http.ErrAbortHandler)
}

func idleStream(w http.ResponseWriter, r *http.Request) {
	send(w, "so far")
	hang(w, r)
}

func stalls(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", "100")
	idleStream(w, r)
}

func liveStream(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil {
		send(w, "event")
		time.Sleep(7 * time.Second)
	}
}

func TestHowABodyCounts(t *testing.T) {
	read := func(body io.ReadCloser) { _, _ = io.ReadAll(body) }
	closeAfter := func(d time.Duration) func(io.ReadCloser) {
		return func(body io.ReadCloser) {
			time.AfterFunc(d, func() { body.Close() })
			read(body)
		}
	}
	for name, tc := range map[string]struct {
		handle http.HandlerFunc
		leave  time.Duration // 0 for never: the client's timeout is a minute
		use    func(io.ReadCloser)
		want   int
	}{
		"complete":                 {func(w http.ResponseWriter, _ *http.Request) { send(w, "all") }, 0, read, success},
		"empty, and never closed":  {obey, 0, func(io.ReadCloser) {}, success},
		"closed unread":            {stalls, 0, func(body io.ReadCloser) { body.Close() }, success},
		"breaks":                   {breaks, 0, read, failure},
		"stalls until the timeout": {idleStream, 0, read, failure},
		"stalls until canceled":    {stalls, 3 * time.Second, read, neither},
		"stalls until closed":      {stalls, 0, closeAfter(3 * time.Second), neither},
		"canceled at once":         {stalls, ms, read, neither},
		"closed at once":           {stalls, 0, closeAfter(ms), neither},
		"an idle stream canceled":  {idleStream, 3 * time.Second, read, neither},
		"a live stream timed out":  {liveStream, 0, read, neither},
		"canceled, then closed":    {stalls, ms, func(body io.ReadCloser) { time.Sleep(time.Second); body.Close() }, success},
		"read too late":            {stalls, 0, func(body io.ReadCloser) { time.Sleep(time.Hour); read(body) }, neither},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker, req := failedOnce(t), newRequest(t, http.MethodGet, target, nil)
				if tc.leave > 0 {
					req = leavingAfter(t, tc.leave, http.MethodGet, nil)
				}
				client := http.Client{Timeout: time.Minute, Transport: web.NewTransport(serve(tc.handle), policy, web.WithBreaker(breaker))}
				resp, err := client.Do(req)
				check.NoError(t, err)
				tc.use(resp.Body)
				check.Equal(t, "failures", breaker.Status().Failures, tc.want)
				resp.Body.Close()
				check.Equal(t, "failures once it is closed", breaker.Status().Failures, tc.want)
				time.Sleep(time.Minute) // for the handler to return
			})
		})
	}
}

func TestBrokenBodiesOpenTheBreaker(t *testing.T) {
	server := start(t, http.HandlerFunc(breaks))
	for _, opt := range []web.Option{web.WithBreaker(resilience.NewBreaker(8, time.Hour)), web.WithBreakerPerHost(8, time.Hour)} {
		transport := web.NewTransport(server.Client().Transport, policy, opt, web.WithAttemptTimeout(time.Hour))
		for range 8 {
			_, _, err := fetch(transport, newRequest(t, http.MethodGet, server.URL, nil))
			check.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
		_, _, err := fetch(transport, newRequest(t, http.MethodGet, server.URL, nil))
		check.ErrorIs(t, err, resilience.ErrOpen)
	}
}

func TestAProbesBody(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		for _, confirmed := range []bool{false, true} {
			breaker := resilience.NewBreaker(3, time.Second)
			for range 3 {
				_ = breaker.Do(t.Context(), func(context.Context) error { return io.EOF })
			}
			time.Sleep(time.Second)
			resp, err := web.NewTransport(serve(breaks), policy, web.WithBreaker(breaker)).RoundTrip(newRequest(t, http.MethodGet, target, nil))
			check.NoError(t, err)
			check.Equal(t, "state at the headers", breaker.State(), resilience.Closed)
			want := resilience.Open
			if confirmed {
				check.NoError(t, breaker.Do(t.Context(), func(context.Context) error { return nil }))
				want = resilience.Closed
			}
			_, _ = io.ReadAll(resp.Body)
			resp.Body.Close()
			check.Equal(t, "state once the body broke", breaker.State(), want)
		}
	})
}

func TestTheCallersOwnFaultsCountNeitherWay(t *testing.T) {
	for name, change := range map[string]func(*http.Request){
		"bad header":   func(req *http.Request) { req.Header.Set("Token", "\n") },
		"bad scheme":   func(req *http.Request) { req.URL.Scheme = "gopher" },
		"bad query":    func(req *http.Request) { req.URL.RawQuery, req.URL.Opaque = "\x00", "x" },
		"bad trailer":  func(req *http.Request) { req.ContentLength, req.Trailer = -1, http.Header{"Trailer": {"x"}} },
		"no URL":       func(req *http.Request) { req.URL = nil },
		"a short body": func(req *http.Request) { req.ContentLength = 2 },
		"a body that fails": func(req *http.Request) {
			req.Body, req.GetBody = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker, req := failedOnce(t), newRequest(t, http.MethodPut, target, strings.NewReader("order"))
				change(req)
				_, _, err := fetch(web.NewTransport(serve(hang), policy, web.WithBreaker(breaker)), req)
				if err == nil || breaker.Status().Failures != neither {
					t.Errorf("got error %v and %d failures", err, breaker.Status().Failures)
				}
			})
		})
	}
}

func TestAFailedRewindIsNoProbe(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		breaker, req := resilience.NewBreaker(1, ms), newRequest(t, http.MethodPut, target, strings.NewReader("order"))
		req.GetBody = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
		_, _, err := fetch(web.NewTransport(newFake(reply{status: 503}), policy, web.WithBreaker(breaker)), req)
		check.ErrorIs(t, err, io.ErrClosedPipe)
		check.Equal(t, "state", breaker.State(), resilience.HalfOpen)
		check.NoError(t, breaker.Do(t.Context(), func(context.Context) error { return nil }))
	})
}

func TestAServerThatFailsDuringAnUploadCounts(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		base := serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		breaker, endless := failedOnce(t), io.LimitReader(zeros{}, 1<<30)
		_, _, _ = fetch(web.NewTransport(base, policy, web.WithBreaker(breaker)), newRequest(t, http.MethodPut, target, endless))
		check.Equal(t, "failures", breaker.Status().Failures, failure)
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestThrottlingDoesNotOpenAHostsBreaker(t *testing.T) {
	throttling := resilience.WithFailureIf(func(err error) bool {
		var status interface{ ErrorType() string }
		return errors.As(err, &status) && status.ErrorType() == "429"
	})
	for name, tc := range map[string]struct {
		status     int
		opts       []resilience.Option
		opens      bool
		retryAfter string
	}{
		"429": {status: 429}, "501": {status: 501}, "505": {status: 505}, "503": {status: 503, opens: true},
		"429 by the user's rule":       {status: 429, opts: []resilience.Option{throttling}, opens: true},
		"503 from a server that sheds": {status: 503, retryAfter: "1"},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				base := serve(func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Retry-After", tc.retryAfter)
					obey(w, r)
				})
				transport := web.NewTransport(base, policy, web.WithBreakerPerHost(5, time.Hour, tc.opts...))
				for range 10 {
					_, _, _ = fetch(transport, newRequest(t, http.MethodGet, target+"?"+strconv.Itoa(tc.status), nil))
				}
				_, _, err := fetch(transport, newRequest(t, http.MethodGet, target, nil))
				check.Equal(t, "another tenant is refused", errors.Is(err, resilience.ErrOpen), tc.opens)
			})
		})
	}
}

func TestSlowCallsOnTheClient(t *testing.T) {
	trickles := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		for range 10 {
			send(w, ".")
			time.Sleep(time.Second)
		}
	}
	for name, tc := range map[string]struct {
		handle http.HandlerFunc
		rest   time.Duration // before the body is read
		want   int
	}{
		"no answer":          {hang, 0, failure},
		"a body that stalls": {stalls, 0, failure},
		"a slow download":    {trickles, 0, success},
		"a slow reader":      {trickles, 20 * time.Second, success},
		"an idle stream":     {idleStream, 0, neither},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker := failedOnce(t, resilience.WithSlowCalls(2*time.Second))
				resp, err := web.NewTransport(serve(tc.handle), policy, web.WithBreaker(breaker)).RoundTrip(leavingAfter(t, time.Minute, http.MethodGet, nil))
				if err == nil {
					time.Sleep(tc.rest)
					_, _ = io.ReadAll(resp.Body)
					resp.Body.Close()
				}
				time.Sleep(time.Minute)
				check.Equal(t, "failures", breaker.Status().Failures, tc.want)
			})
		})
	}
}
