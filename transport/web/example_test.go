package web_test

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

func ExampleCircuit() {
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	health := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

	limit := web.RateLimit(resilience.NewLimiter(100, 20))
	circuit := web.Circuit(resilience.NewBreaker(3, 10*time.Second))

	mux := http.NewServeMux()
	mux.Handle("/api/", limit(circuit(api)))
	mux.Handle("/healthz", health)

	for _, path := range []string{"/api/a", "/api/b", "/api/c", "/api/d", "/healthz"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, w.Code)
	}
	// Output:
	// /api/a 500
	// /api/b 500
	// /api/c 500
	// /api/d 503
	// /healthz 200
}

func ExampleNewTransport() {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	policy := resilience.Tries(5).Base(100 * time.Millisecond).Cap(2 * time.Second)
	client := &http.Client{
		Transport: web.NewTransport(http.DefaultTransport, policy),
		Timeout:   30 * time.Second, // covers all attempts and waits
	}

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", requests.Load(), "requests")
	// Output: 200 OK after 2 requests
}

func ExampleRateLimitBy() {
	byAddress := func(r *http.Request) string {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		return host
	}
	limit := web.RateLimitBy(byAddress, 10, 20) // per second, burst

	http.Handle("/api/", limit(http.NotFoundHandler()))
}

func ExampleWithBudget() {
	transport := web.NewTransport(http.DefaultTransport, resilience.Tries(3),
		web.WithBudget(resilience.NewBudget(0.1, 10)),
		web.WithJitter(),
		web.WithAttemptTimeout(2*time.Second),
		web.WithBreakerPerHost(5, 10*time.Second, resilience.WithFailureRate(0.5, 20)))

	_ = &http.Client{Transport: transport}
}

func ExampleShed() {
	shed := web.Shed(resilience.NewBulkhead(8, resilience.WithName("api")))

	http.Handle("/api/", shed(http.NotFoundHandler()))
}
