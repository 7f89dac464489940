package main

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

type fault struct {
	name string
	// The load runs for runs, and the fault holds from from until until, or to the end if that is zero.
	runs, from, until time.Duration
	// perSecond is zero for the signal's busy rate.
	perSecond int

	// The backend gives reply, which asks for a pause of hint, to the requests that it
	// refuses. It answers all others after latency.
	refuses       func([]item) bool
	reply         otlptest.Reply
	hint, latency time.Duration
	// marked says that the marked items are bad, and so no loss.
	marked bool

	// spool gives holdfast a spool. killed ends the program with SIGKILL, and starts it once more.
	spool, killed bool
}

func all([]item) bool { return true }

// outage is a fault of that length, with 2 s of load before it and 5 s after.
func outage(name string, reply otlptest.Reply, lasts, hint time.Duration) fault {
	const before, after = 2 * time.Second, 5 * time.Second
	return fault{name: name, runs: before + lasts + after, from: before, until: before + lasts, perSecond: 2000, refuses: all, reply: reply, hint: hint}
}

var badRequest = otlptest.Fail(http.StatusBadRequest, "rule 7 says no")

var faults = []fault{
	outage("503 for 15 s", otlptest.Fail(http.StatusServiceUnavailable, ""), 15*time.Second, 0),
	outage("429 with Retry-After: 30, for 30 s", otlptest.Throttle(30*time.Second), 30*time.Second, 30*time.Second),
	outage("accepts and never answers, for 15 s", otlptest.Hang(), 15*time.Second, 0),
	{name: "healthy, 200 ms away", runs: 15 * time.Second, latency: 200 * time.Millisecond},
	{
		name: "400 in unknown words to more than 200 items", runs: 10 * time.Second, perSecond: 2000,
		refuses: func(items []item) bool { return len(items) > 200 }, reply: badRequest,
	},
	{
		name: "400 to a request with a bad item, of one in 1,024", runs: 10 * time.Second, perSecond: 2000, marked: true,
		refuses: func(items []item) bool { return slices.ContainsFunc(items, func(i item) bool { return i.marked }) }, reply: badRequest,
	},
	{
		name: "429 with Retry-After: 2 at exit, with a spool that is then lost", runs: 9 * time.Second, from: 8 * time.Second, until: 12 * time.Second, perSecond: 200,
		refuses: all, reply: otlptest.Throttle(2 * time.Second), hint: 2 * time.Second, spool: true,
	},
	{name: "SIGKILL and a restart, with a spool", runs: 9500 * time.Millisecond, perSecond: 200, spool: true, killed: true},
}

// faultyBackend plays the fault, and notes the distinct items that it accepts.
type faultyBackend struct {
	fault
	items func(otlptest.Request) []item
	began time.Time

	mu       sync.Mutex
	arrived  map[uint64]bool
	hintEnds time.Time
	early    int
}

func (b *faultyBackend) decide(req otlptest.Request) otlptest.Reply {
	b.mu.Lock()
	defer b.mu.Unlock()
	if req.Time.Before(b.hintEnds) {
		b.early++
	}
	items, at := b.items(req), req.Time.Sub(b.began)
	if b.refuses != nil && at >= b.from && (b.until == 0 || at < b.until) && b.refuses(items) {
		b.hintEnds = req.Time.Add(b.hint)
		return b.reply
	}
	for _, item := range items {
		b.arrived[item.id] = true
	}
	return otlptest.Accept().After(b.latency)
}
