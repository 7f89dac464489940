// Web runs a guarded server and a retrying client against each other.
//
// The server's /api/ has a rate limit and a breaker, and its handler fails its
// first three requests. One call by the client rides all of that out.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/tcp"
	"github.com/holdfast/holdfast/transport/web"
)

func main() {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	if err := run(os.Stdout, ln, http.DefaultTransport); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, ln net.Listener, base http.RoundTripper) error {
	server := &http.Server{Handler: routes(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(tcp.NewListener(ln)) }() // a failure shows in the client

	policy := resilience.Tries(8).Base(50 * time.Millisecond).Cap(time.Second)
	client := &http.Client{Transport: web.NewTransport(loggingTransport{out, base}, policy), Timeout: time.Minute}
	for _, path := range []string{"/api/orders", "/api/orders", "/api/orders", "/healthz"} {
		fmt.Fprintln(out, "GET", path)
		resp, err := client.Get("http://" + ln.Addr().String() + path)
		if err != nil {
			return err
		}
		resp.Body.Close()
	}
	return nil
}

func routes() http.Handler {
	var requests atomic.Int64
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	limit := web.RateLimit(resilience.NewLimiter(1, 5))
	circuit := web.Circuit(resilience.NewBreaker(3, time.Second))

	mux := http.NewServeMux()
	mux.Handle("/api/", limit(circuit(api)))
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	return mux
}

// loggingTransport sits beneath the retries, so it sees and prints every attempt.
type loggingTransport struct {
	out  io.Writer
	base http.RoundTripper
}

func (l loggingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	line := resp.Status
	if seconds := resp.Header.Get("Retry-After"); seconds != "" {
		line += ", Retry-After: " + seconds
	}
	fmt.Fprintln(l.out, " ", line)
	return resp, nil
}
