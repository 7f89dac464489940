package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

const (
	overloadTitle = "Overload"

	workers        = 4
	workTime       = 200 * time.Millisecond
	capacity       = int(workers * time.Second / workTime) // a second
	clientPatience = 2 * time.Second
)

var shedders = []struct {
	name  string
	guard func(http.Handler) http.Handler
}{
	{"holdfast", func(h http.Handler) http.Handler { return web.Shed(resilience.NewBulkhead(workers))(h) }},
	{"failsafe-go", failsafeBulkhead(0)},
	{"failsafe-go, waiting 1 s", failsafeBulkhead(time.Second)},
}

func failsafeBulkhead(wait time.Duration) func(http.Handler) http.Handler {
	return func(h http.Handler) http.Handler {
		return failsafehttp.NewHandler(h, bulkhead.NewBuilder[*http.Response](workers).WithMaxWaitTime(wait).Build()) //nolint:bodyclose // a type, not a response
	}
}

// compareOverloads sends the same requests to each bulkhead, over loopback. The
// handlers only sleep, so the candidates run at the same time.
func compareOverloads(out io.Writer, length time.Duration) error {
	possible := int(length.Seconds() * float64(capacity))
	table := newTable(out, fmt.Sprintf("%s: %v of random arrivals at a handler that can serve %d in that time", overloadTitle, length, possible))
	for _, load := range []struct {
		name     string
		requests int
		over     time.Duration
	}{
		{"a burst", capacity * 3 / 4, 0},
		{"0.7 times capacity", possible * 7 / 10, length},
		{"3 times capacity", 3 * possible, length},
		{"10 times capacity", 10 * possible, length},
	} {
		rows := make([]string, len(shedders))
		var candidates sync.WaitGroup
		for i, s := range shedders {
			candidates.Go(func() {
				rows[i] = fmt.Sprintf("  %s\t%s\t%s\n", load.name, s.name, overload(s.guard, load.requests, load.over))
			})
		}
		candidates.Wait()
		for _, row := range rows {
			fmt.Fprint(table, row)
		}
	}
	return table.Flush()
}

// overload spreads requests at random over a time, and says how they fared.
func overload(guard func(http.Handler) http.Handler, requests int, over time.Duration) string {
	server := httptest.NewServer(guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(workTime) })))
	defer server.Close()
	client := server.Client()
	client.Timeout = clientPatience

	var (
		clients         sync.WaitGroup
		mu              sync.Mutex
		served, refused []float64 // how long each took
	)
	random := rand.New(rand.NewPCG(1, 2))
	for range requests {
		arrival := time.Duration(random.Float64() * float64(over))
		clients.Go(func() {
			time.Sleep(arrival)
			began := time.Now()
			resp, err := client.Get(server.URL)
			if err != nil {
				return
			}
			resp.Body.Close()
			mu.Lock()
			defer mu.Unlock()
			if took := float64(time.Since(began)); resp.StatusCode == http.StatusOK {
				served = append(served, took)
			} else {
				refused = append(refused, took)
			}
		})
	}
	clients.Wait()
	return fmt.Sprintf("%s\t%s\t%d timed out", tally(served, "served"), tally(refused, "refused"), requests-len(served)-len(refused))
}

func tally(nanos []float64, what string) string {
	if len(nanos) == 0 {
		return "0 " + what
	}
	_, typical, _ := median(nanos)
	return fmt.Sprintf("%d %s, median %s", len(nanos), what, duration(typical))
}
