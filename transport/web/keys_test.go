package web_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

func byHost(r *http.Request) string { return r.Host }

// passes reports whether h, which wraps obey, lets in a request with that key.
func passes(h http.Handler, key string) bool {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, &http.Request{Host: key, URL: rootURL})
	return w.Code == http.StatusOK
}

var rootURL = httptest.NewRequest(http.MethodGet, "/", nil).URL

func TestRateLimitBy(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, limit := t.Context(), web.RateLimitBy(byHost, 1.0/3, 2)
		a, b := limit(obey), limit(obey)
		check.Equal(t, "first", ask(ctx, a, "http://ann.test/"), ok)
		check.Equal(t, "second", ask(ctx, b, "http://ann.test/"), ok)
		check.Equal(t, "dry", ask(ctx, a, "http://ann.test/"), answer{429, "3", "limiter"})
		check.Equal(t, "another key", ask(ctx, a, "http://bob.test/"), ok)
		time.Sleep(3 * time.Second)
		check.Equal(t, "refilled", ask(ctx, a, "http://ann.test/"), ok)

		shared := web.RateLimitBy(nil, 0, 1)(obey)
		check.Equal(t, "with no key", []bool{passes(shared, "ann"), passes(shared, "bob")}, []bool{true, false})
	})
}

func TestConcurrentRequestsShareANewKeysBucket(t *testing.T) {
	h := web.RateLimitBy(byHost, 0, 3)(obey)
	var passed atomic.Int64
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for key := range 500 {
				if passes(h, strconv.Itoa(key)) {
					passed.Add(1)
				}
			}
		})
	}
	clients.Wait()
	check.Equal(t, "passed", passed.Load(), 500*3)
}

func TestAFloodOfKeys(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		h, next, padding := web.RateLimitBy(byHost, 1.0/60, 1)(obey), 0, strings.Repeat("k", 1000)
		flood := func(n int) {
			for range n {
				if next++; !passes(h, padding+strconv.Itoa(next)) {
					t.Fatalf("new key %d was refused", next)
				}
			}
		}
		before := testkit.LiveHeap()
		passes(h, "early")
		flood(50_000)
		check.Equal(t, "a key that comes amid the flood", []bool{passes(h, "late"), passes(h, "late")}, []bool{true, false})
		flood(100_000)
		check.Equal(t, "keys that were refilled", []bool{passes(h, "early"), passes(h, "late")}, []bool{false, false})
		if grown := testkit.LiveHeap() - before; grown > 6<<20 {
			t.Errorf("the buckets take %d bytes", grown)
		} else {
			t.Logf("the buckets take %d bytes", grown)
		}

		time.Sleep(time.Minute) // the flood's buckets are full again, so their places are free
		passes(h, "next")
		flood(50_000)
		check.Equal(t, "a key that came after the first flood was refilled", passes(h, "next"), false)
	})
}

func TestAKnownKeyAllocatesNothing(t *testing.T) {
	h := web.RateLimitBy(byHost, 1e9, 1e6)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, r := httptest.NewRecorder(), &http.Request{Host: "ann"}
	check.Equal(t, "allocations", testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }), 0)
}

// refusedBy reports whether a breaker of transport refuses a request for url.
func refusedBy(t *testing.T, transport http.RoundTripper, url string) bool {
	_, _, err := fetch(transport, newRequest(t, http.MethodGet, url, nil))
	return errors.Is(err, resilience.ErrOpen)
}

func TestBreakerPerHost(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		rec := spantest.New()
		transport := web.NewTransport(direct(obey), policy, web.WithBreakerPerHost(2, time.Second),
			web.WithName("shops"), web.WithTracerProvider(rec.TracerProvider), web.WithMeterProvider(rec.MeterProvider))
		for _, url := range []string{"http://a.test/?500", "http://b.test/", "http://A.test:80/x?500"} {
			check.Equal(t, url, refusedBy(t, transport, url), false)
		}
		for url, want := range map[string]bool{"http://a.test/": true, "http://b.test/": false, "http://a.test:81/": false, "https://a.test/": false} {
			check.Equal(t, url, refusedBy(t, transport, url), want)
		}
		time.Sleep(time.Second)
		check.Equal(t, "the probe is refused", refusedBy(t, transport, "http://a.test/"), false)

		check.Equal(t, "transitions", rec.Transitions().Strings(telemetry.ToKey), []string{"open", "half_open", "closed"})
		check.Equal(t, "their host", rec.Transitions().Strings(semconv.ServerAddressKey)[0], "a.test")
		check.Equal(t, "refusals", rec.Metric(t, "holdfast.refusals", telemetry.NameKey.String("shops")), 1)
		check.Equal(t, "refusals by host", rec.Metric(t, "holdfast.refusals", semconv.ServerAddressKey.String("a.test")), 0)

		refusedBy(t, transport, "http://a.test/?503")
		check.Equal(t, "the gauge, with a host's breaker open", rec.Metric(t, "holdfast.breaker.state"), 0)
		_, _, err := fetch(web.NewTransport(new(http.Transport), policy, web.WithBreakerPerHost(2, time.Second)), new(http.Request))
		check.ErrorHas(t, err, "nil Request.URL")
	})
}

func TestBreakerPerHostTakesAFailureRate(t *testing.T) {
	transport := web.NewTransport(direct(obey), policy, web.WithBreakerPerHost(5, time.Hour, resilience.WithFailureRate(0.5, 20)))
	for i := range 21 {
		url := "http://a.test/?500"
		if i%5 == 0 {
			url = "http://a.test/"
		}
		check.Equal(t, fmt.Sprint("call ", i+1, " is refused"), refusedBy(t, transport, url), i == 20)
	}
}

func TestAFloodOfHosts(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		transport := web.NewTransport(direct(obey), policy, web.WithBreakerPerHost(2, time.Hour), web.WithoutSuccessSpans())
		refusedBy(t, transport, "http://open.test/?503")
		refusedBy(t, transport, "http://failing.test/?500")
		before, padding := testkit.LiveHeap(), strings.Repeat("h", 2000)
		flood := func(from, to int) {
			for i := from; i < to; i++ {
				check.Equal(t, "a new host is refused", refusedBy(t, transport, fmt.Sprint("http://", i, padding, "/")), false)
			}
		}
		flood(0, 8000)
		refusedBy(t, transport, "http://failing.test/?500")
		time.Sleep(30 * time.Minute)
		flood(8000, 16_000)
		check.Equal(t, "refused", []bool{refusedBy(t, transport, "http://open.test/"), refusedBy(t, transport, "http://failing.test/")}, []bool{true, true})
		if grown := testkit.LiveHeap() - before; grown > 8<<20 {
			t.Errorf("the breakers take %d bytes", grown)
		} else {
			t.Logf("the breakers take %d bytes", grown)
		}
		runtime.KeepAlive(transport)
	})
}

func TestBusierHostsDoNotResetALateOpenBreaker(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		transport := web.NewTransport(direct(obey), policy, web.WithBreakerPerHost(1, time.Hour), web.WithoutSuccessSpans())
		crawl := func(from, to int) {
			for i := 3 * from; i < 3*to; i++ {
				refusedBy(t, transport, fmt.Sprint("http://", i/3, ".test/"))
			}
		}
		crawl(0, 5000)
		refusedBy(t, transport, "http://late.test/?500")
		crawl(5000, 7000)
		check.Equal(t, "refused", refusedBy(t, transport, "http://late.test/"), true)
	})
}
