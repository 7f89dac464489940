package web_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

func TestAttemptTimeoutRetriesAHangAndSparesADownload(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		var requests atomic.Int64
		base := serve(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) < 3 {
				hang(w, r)
				return
			}
			_, _ = io.Copy(w, r.Body)
			for range 3 {
				send(w, ".")
				time.Sleep(time.Minute)
			}
		})
		rec, began := spantest.New(), time.Now()
		transport := web.NewTransport(base, policy, web.WithAttemptTimeout(time.Second), web.WithTracerProvider(rec.TracerProvider))
		_, text, err := fetch(transport, newRequest(t, http.MethodPut, target, strings.NewReader("order")))
		check.NoError(t, err)
		check.Equal(t, "body", text, "order...")
		check.Equal(t, "elapsed", time.Since(began), 2*time.Second+30*ms+3*time.Minute)
		check.Equal(t, "errors", rec.Attempts().Strings(semconv.ErrorTypeKey), []string{"timeout", "timeout", ""})
	})
}

func TestEveryAttemptTimesOut(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		for method, attempts := range map[string]int{http.MethodGet: 4, http.MethodPost: 1} {
			breaker := new(resilience.Breaker)
			client := http.Client{Transport: web.NewTransport(serve(hang), policy, web.WithAttemptTimeout(ms), web.WithBreaker(breaker))}
			_, err := client.Do(newRequest(t, method, target, nil)) //nolint:bodyclose // there is none
			check.ErrorIs(t, err, context.DeadlineExceeded)
			check.Equal(t, "timeout, canceled, exhausted", []bool{os.IsTimeout(err), errors.Is(err, context.Canceled), errors.Is(err, resilience.ErrExhausted)},
				[]bool{true, false, attempts > 1})
			check.Equal(t, method+" failures", breaker.Status().Failures, attempts)
		}
	})
}

func TestAResponseJustTooLateIsClosed(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		base := newFake(reply{status: 200})
		_, _, err := fetch(web.NewTransport(testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return base.RoundTrip(req)
		}), policy, web.WithAttemptTimeout(time.Second)), newRequest(t, http.MethodGet, target, nil))
		check.ErrorIs(t, err, resilience.ErrExhausted)
		base.checkBodiesClosed(t)
	})
}

func TestAnAttemptsContextEndsWithItsBody(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser){
		"closed": func(body io.ReadCloser) { body.Close() },
		"read":   func(body io.ReadCloser) { _, _ = io.ReadAll(body) },
	} {
		var contexts []context.Context
		base := newFake(reply{status: 503}, reply{err: io.EOF}, reply{status: 200})
		resp, err := web.NewTransport(testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
			contexts = append(contexts, req.Context())
			return base.RoundTrip(req)
		}), policy, web.WithAttemptTimeout(time.Hour)).RoundTrip(newRequest(t, http.MethodGet, target, nil)) //nolint:bodyclose // one case must not
		check.NoError(t, err)
		check.NoError(t, contexts[2].Err())
		end(resp.Body)
		for _, ctx := range contexts {
			check.Equal(t, name+": ended", ctx.Err() != nil, true)
		}
	}
}

func TestAnUpgradeOutlivesTheAttempt(t *testing.T) {
	server := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, rw, 4)
	}))
	req, breaker := newRequest(t, http.MethodGet, server.URL, nil), halfOpen(t)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := web.NewTransport(server.Client().Transport, policy, web.WithAttemptTimeout(time.Hour), web.WithBreaker(breaker)).RoundTrip(req)
	check.NoError(t, err)
	defer resp.Body.Close()
	check.Equal(t, "state", breaker.State(), resilience.Closed)
	_, err = io.WriteString(resp.Body.(io.Writer), "ping")
	check.NoError(t, err)
	echo, _ := io.ReadAll(resp.Body)
	check.Equal(t, "echo", string(echo), "ping")
}

func TestAttemptTimeoutSparesTheTrailerOfAnEmptyBody(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		base := serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Result")
			if r.ProtoMajor == 2 { // HTTP/1.1 cannot send both a length and a trailer
				w.Header().Set("Content-Length", "0")
			}
			send(w, "")
			time.Sleep(time.Minute)
			w.Header().Set("Result", "done")
		})
		defer time.Sleep(time.Minute) // for the handler to return
		resp, err := web.NewTransport(base, policy, web.WithAttemptTimeout(time.Second)).RoundTrip(newRequest(t, http.MethodGet, target, nil))
		check.NoError(t, err)
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
		check.NoError(t, err)
		check.Equal(t, "trailer", resp.Trailer.Get("Result"), "done")
	})
}

func TestAResponsesRequestOutlivesTheAttempt(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		transport := web.NewTransport(serve(obey), policy, web.WithAttemptTimeout(time.Second))
		resp, err := transport.RoundTrip(newRequest(t, http.MethodGet, target, nil))
		check.NoError(t, err)
		resp.Body.Close()
		_, _, err = fetch(transport, resp.Request) // as for the next page of a list
		check.NoError(t, err)
	})
}
