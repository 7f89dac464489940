package web_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

var slowAfter5s = resilience.WithSlowCalls(5 * time.Second)

// drip is a body that gives one byte each second.
func drip(bytes int) io.Reader {
	return iotest.OneByteReader(slowly{strings.NewReader(strings.Repeat("x", bytes)), time.Second})
}

// slowly waits before each read.
type slowly struct {
	io.Reader
	wait time.Duration
}

func (s slowly) Read(p []byte) (int, error) {
	time.Sleep(s.wait)
	return s.Reader.Read(p)
}

// store answers 500 if it cannot read the request's body.
func store(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func takes(d time.Duration) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { time.Sleep(d) }
}

func TestOneClientCannotOpenTheCircuit(t *testing.T) {
	for query, leave := range map[string]time.Duration{"": 1500 * ms, "501": time.Minute, "505": time.Minute} {
		overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
			base := serve(web.Circuit(resilience.NewBreaker(3, time.Hour, slowAfter5s))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(3 * time.Second)
				obey(w, r)
			})).ServeHTTP)
			for range 5 {
				req := leavingAfter(t, leave, http.MethodGet, nil)
				req.URL.RawQuery = query
				_, _, _ = fetch(base, req)
			}
			time.Sleep(time.Minute)
			status, _, err := fetch(base, newRequest(t, http.MethodGet, target, nil))
			check.NoError(t, err)
			check.Equal(t, "another client's status after "+query, status, http.StatusOK)
		})
	}
}

func TestHowARequestCounts(t *testing.T) {
	after := func(first http.HandlerFunc, status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			first(w, r)
			w.WriteHeader(status)
		}
	}
	impatient := func(w http.ResponseWriter, r *http.Request) {
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.Copy(io.Discard, r.Body) })
		time.Sleep(2500 * ms)
		w.WriteHeader(http.StatusServiceUnavailable)
		reading.Wait()
	}
	broken := func() io.Reader { return io.MultiReader(drip(2), iotest.ErrReader(io.ErrNoProgress)) }
	drips := func(n int) func() io.Reader { return func() io.Reader { return drip(n) } }
	const stays = time.Hour
	for name, tc := range map[string]struct {
		handle          http.HandlerFunc
		body            func() io.Reader
		leave, deadline time.Duration
		want            int
	}{
		"leaves":                      {handle: hang, leave: 3 * time.Second, want: neither},
		"leaves, and gets an error":   {handle: after(hang, 500), leave: 3 * time.Second, want: neither},
		"leaves, and gets an answer":  {handle: after(hang, 499), leave: 3 * time.Second, want: neither},
		"leaves a stream":             {handle: idleStream, leave: time.Minute, want: success},
		"501":                         {handle: after(store, 501), leave: stays, want: neither},
		"a slow upload":               {handle: store, body: drips(20), leave: stays, want: success},
		"a broken upload":             {handle: store, body: broken, leave: stays, want: neither},
		"an upload past the deadline": {handle: after(store, 503), body: drips(20), leave: stays, deadline: 4 * time.Second, want: neither},
		"an error during an upload":   {handle: impatient, body: drips(20), leave: stays, want: neither},

		"a hang":                       {handle: hang, leave: time.Minute, want: failure},
		"a hang after an upload":       {handle: hang, body: drips(20), leave: time.Minute, want: failure},
		"a hang that outlasts leaving": {handle: takes(time.Minute), leave: ms, want: failure},
		"an error after an upload":     {handle: after(store, 500), body: drips(20), leave: stays, want: failure},
		"an answer past the deadline":  {handle: after(takes(2*time.Second), 200), leave: stays, deadline: time.Second, want: failure},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker := failedOnce(t, slowAfter5s)
				guarded := func(w http.ResponseWriter, r *http.Request) {
					ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(tc.deadline, stays))
					defer cancel()
					web.Circuit(breaker)(tc.handle).ServeHTTP(w, r.WithContext(ctx))
				}
				var body io.Reader
				if tc.body != nil {
					body = tc.body()
				}
				_, _, _ = fetch(serve(guarded), leavingAfter(t, tc.leave, http.MethodPost, body))
				time.Sleep(time.Hour)
				check.Equal(t, "failures", breaker.Status().Failures, tc.want)
			})
		})
	}
}

func TestAClientThatDoesNotReadIsNoFailure(t *testing.T) {
	for name, size := range map[string]int{"a short answer": 100, "a long one": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				breaker, ln := resilience.NewBreaker(1, time.Hour, slowAfter5s), memnet.Listen()
				server := &http.Server{WriteTimeout: time.Minute, Handler: web.Circuit(breaker)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					_, err := w.Write(make([]byte, size))
					if err != nil || http.NewResponseController(w).Flush() != nil {
						panic(http.ErrAbortHandler) // as a reverse proxy does
					}
				}))}
				go func() { _ = server.Serve(ln) }()
				defer server.Close()
				conn, err := ln.Dial(t.Context(), "")
				check.NoError(t, err)
				defer conn.Close()
				fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
				time.Sleep(10 * time.Minute)
				check.Equal(t, "state", breaker.State(), resilience.Closed)
			})
		})
	}
}

func TestASlowUploadDoesNotHoldTheProbe(t *testing.T) {
	for name, othersCome := range map[string]bool{"beside another request": true, "alone": false} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				breaker := resilience.NewBreaker(1, 10*time.Second)
				_ = breaker.Do(t.Context(), func(context.Context) error { return io.EOF })
				time.Sleep(10 * time.Second)
				base := serve(web.Circuit(breaker)(http.HandlerFunc(store)).ServeHTTP)
				var upload sync.WaitGroup
				upload.Go(func() { _, _, _ = fetch(base, newRequest(t, http.MethodPost, target, drip(100))) })
				if othersCome {
					time.Sleep(2500 * ms)
					status, _, _ := fetch(base, newRequest(t, http.MethodGet, target, nil))
					check.Equal(t, "status and state", []any{status, breaker.State()}, []any{200, resilience.Closed})
				}
				upload.Wait()
				check.Equal(t, "state", breaker.State(), resilience.Closed)
			})
		})
	}
}

func TestAProbeThatWritesDuringAStalledUploadStaysPaused(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		breaker := resilience.NewBreaker(1, 10*time.Second)
		_ = breaker.Do(t.Context(), func(context.Context) error { return io.EOF })
		time.Sleep(10 * time.Second)
		duplex := web.Circuit(breaker)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var reading sync.WaitGroup
			reading.Go(func() { _, _ = io.Copy(io.Discard, r.Body) })
			time.Sleep(time.Second)
			fmt.Fprint(w, "working")
			reading.Wait()
		}))
		go duplex.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", slowly{http.NoBody, time.Minute}))
		time.Sleep(35 * time.Second)
		check.Equal(t, "another request", ask(t.Context(), web.Circuit(breaker)(obey), "/"), ok)
		time.Sleep(time.Minute)
	})
}

func TestAHungHandlerOpensTheBreakerUnderLoad(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		var reached atomic.Int64
		base := serve(web.Circuit(resilience.NewBreaker(5, time.Hour, slowAfter5s))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reached.Add(1)
			hang(w, r)
		})).ServeHTTP)
		var clients sync.WaitGroup
		for range 20 {
			clients.Go(func() {
				for range 5 {
					_, _, _ = fetch(base, leavingAfter(t, 10*time.Second, http.MethodGet, nil))
				}
			})
		}
		clients.Wait()
		check.Equal(t, "requests that reached the handler", reached.Load(), 20)
	})
}
