package web_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

func TestRetriesOverRealConnections(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"503":     func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) },
		"aborted": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"a body that stalls": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		},
		"a body without end": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		},
	} {
		for protocol, h2 := range map[string]bool{"h1": false, "h2": true} {
			t.Run(protocol+" "+name, func(t *testing.T) {
				var requests atomic.Int64
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					sent, _ := io.ReadAll(r.Body)
					check.Equal(t, "request body", string(sent), "order")
					if requests.Add(1) < 3 {
						fail(w, r)
						return
					}
					_, _ = io.WriteString(w, "stored")
				}))
				server.EnableHTTP2 = h2
				server.StartTLS()
				defer server.Close()

				req := newRequest(t, http.MethodPut, server.URL, strings.NewReader("order"))
				original := req.Body
				_, text, err := fetch(web.NewTransport(server.Client().Transport, policy), req)
				check.NoError(t, err)
				check.Equal(t, "body", text, "stored")
				check.Equal(t, "requests", requests.Load(), 3)
				check.Equal(t, "request untouched", req.Body == original, true)
			})
		}
	}
}

func TestWhatRetryingCannotFix(t *testing.T) {
	plain := start(t, obey)
	untrusted := httptest.NewUnstartedServer(obey)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	for name, tc := range map[string]struct {
		url      string
		change   func(*http.Request)
		failures int
	}{
		"untrusted certificate": {url: untrusted.URL, failures: 1},
		"TLS to a plain port":   {url: strings.Replace(plain.URL, "http", "https", 1), failures: 1},
		"unknown scheme":        {url: strings.Replace(plain.URL, "http", "gopher", 1)},
		"no host":               {url: "http:///orders"},
		"no URL":                {url: plain.URL, change: func(req *http.Request) { req.URL = nil }},
		"bad header":            {url: plain.URL, change: func(req *http.Request) { req.Header.Set("Token", "secret\n") }},
		"wrong length":          {url: plain.URL, change: func(req *http.Request) { req.ContentLength = 99 }},
	} {
		t.Run(name, func(t *testing.T) {
			rec, breaker, req := spantest.New(), new(resilience.Breaker), newRequest(t, http.MethodPut, tc.url, strings.NewReader("order"))
			if tc.change != nil {
				tc.change(req)
			}
			base := plain.Client().Transport
			_, _, err := fetch(web.NewTransport(base, policy, web.WithBreaker(breaker), web.WithTracerProvider(rec.TracerProvider)), req)
			if err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("got error %v", err)
			}
			check.Equal(t, "attempts", len(rec.Attempts()), 1)
			check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"permanent"})
			check.Equal(t, "breaker's failures", breaker.Status().Failures, tc.failures)
		})
	}
}

func TestClientStillRecognisesTheBasesErrors(t *testing.T) {
	server := start(t, obey)
	client := http.Client{Transport: web.NewTransport(server.Client().Transport, policy)}
	_, err := client.Get(strings.Replace(server.URL, "http", "https", 1)) //nolint:bodyclose // there is none
	check.ErrorIs(t, err, http.ErrSchemeMismatch)
}

func TestClientTimeoutCoversAllAttempts(t *testing.T) {
	server := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	client := http.Client{Timeout: 20 * ms, Transport: web.NewTransport(server.Client().Transport, resilience.Forever())}
	_, err := client.Get(server.URL) //nolint:bodyclose // there is none
	check.Equal(t, "is a timeout", os.IsTimeout(err), true)
}

func TestZeroTransport(t *testing.T) {
	var transport web.Transport
	defer transport.CloseIdleConnections()
	var requests atomic.Int64
	server := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "busy", http.StatusServiceUnavailable)
	}))
	_, text, err := fetch(&transport, newRequest(t, http.MethodGet, server.URL, nil))
	check.NoError(t, err)
	check.Equal(t, "body", text, "busy\n")
	check.Equal(t, "requests", requests.Load(), 3)
}
