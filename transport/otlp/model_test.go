package otlp_test

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/times"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var logRequests = flag.Bool("requests", false, "log each request to a model")

// A model is a backend with quirks, which refuses in words that mean nothing to the
// exporter. Set the quirks before use, or within change.
type model struct {
	// status is that of every refusal, and words its message.
	status int
	words  string

	down bool
	// refusesProgram refuses all but canaries, and refusesCanary only those.
	refusesProgram, refusesCanary bool
	maxItems, maxBytes            int
	bad                           func(id int) bool
	maxAge                        time.Duration
	// strictOrder refuses an item if one from a later batch is stored in its series, as
	// Prometheus does. An item's series is its place in its batch.
	strictOrder bool
	// storesPart keeps the good items of a request that it refuses, as Loki and Mimir do.
	storesPart bool
	// spacing is the least time between requests. Those that come sooner get tooSoon, which is
	// 429 if it is zero. nginx answers 503.
	spacing time.Duration
	tooSoon int
	// itemRate, if it is not zero, is the items a second that it takes, as a token bucket that
	// holds burst. A request for which too few are left gets 429, as at Loki and Tempo.
	itemRate, burst float64
	// replicas, if above one, take turns or are chosen by balancer, and the first refuses everything.
	replicas int
	balancer *rand.Rand
	// chance takes the balancer's place for the next requests: each x is one for the bad replica.
	chance string
	// latency is what a request takes of one of the workers, which are countless if zero.
	latency time.Duration
	workers int

	mu       sync.Mutex
	items    []modelItem // by number
	newest   map[int]int // by series
	freeAt   []time.Time // by worker
	admitted time.Time
	// drained is when the bucket was or will be empty.
	drained time.Time
	order   []int // of first arrival
	// requests counts all, and refusals those of the program's data.
	requests, refusals, canaries, duplicates int
}

type modelItem struct {
	born, stored  time.Time
	batch, series int
}

// serve makes m the rig's backend.
func (m *model) serve(r *rig) *model {
	m.newest, m.freeAt = map[int]int{}, make([]time.Time, m.workers)
	r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
		ids := idsIn(req)
		reply := m.reply(req, ids)
		if *logRequests {
			r.Logf("%v: %d items from %v get %v", time.Since(r.began), req.Items, ids[:min(len(ids), 1)], reply)
		}
		return reply
	})
	return m
}

func (m *model) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// export sends a batch of n items, and returns the first one's number.
func (m *model) export(r *rig, n int) (first int) {
	m.change(func() {
		for series := range n {
			m.items = append(m.items, modelItem{born: time.Now(), batch: r.nextID, series: series})
		}
	})
	r.offer(1, n)
	return r.nextID - n
}

// steadily exports a batch of n items at each interval, for that long.
func (m *model) steadily(r *rig, n int, every, lasting time.Duration) {
	for began, i := time.Now(), time.Duration(1); time.Since(began) < lasting; i++ {
		m.export(r, n)
		r.sleep(time.Until(began.Add(i * every)))
	}
}

func (m *model) reply(req otlptest.Request, ids []int) otlptest.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, done := time.Now(), time.Now().Add(m.latency)
	if m.requests++; isCanary(req) {
		m.canaries++
	}
	switch {
	case m.down:
		return unavailable
	case now.Sub(m.admitted) < m.spacing:
		return otlptest.Fail(cmp.Or(m.tooSoon, 429), "").After(m.latency)
	case m.itemRate > 0 && !m.takeTokens(req.Items, now):
		return otlptest.Fail(429, "").After(m.latency)
	case m.workers > 0:
		worker := slices.Index(m.freeAt, slices.MinFunc(m.freeAt, time.Time.Compare))
		if m.freeAt[worker].After(now) {
			done = m.freeAt[worker].Add(m.latency)
		}
		m.freeAt[worker] = done
	}
	m.admitted = now
	refused := m.atBadReplica() || m.refusesCanary && isCanary(req) || m.refusesProgram && !isCanary(req) ||
		m.maxItems > 0 && req.Items > m.maxItems || m.maxBytes > 0 && req.Bytes > m.maxBytes
	if !refused {
		good := slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return !m.takes(id, now) })
		if refused = len(good) < len(ids); !refused || m.storesPart {
			m.store(good, now)
		}
	}
	if !refused {
		return otlptest.Accept().After(done.Sub(now))
	}
	m.refusals += min(len(ids), 1)
	return otlptest.Fail(m.status, cmp.Or(m.words, "computer says no")).After(done.Sub(now))
}

func (m *model) takeTokens(items int, now time.Time) bool {
	timeFor := func(tokens float64) time.Duration { return time.Duration(tokens / m.itemRate * float64(time.Second)) }
	drained := times.Later(m.drained, now.Add(-timeFor(m.burst))).Add(timeFor(float64(items)))
	if drained.After(now) {
		return false
	}
	m.drained = drained
	return true
}

func (m *model) atBadReplica() bool {
	if m.chance != "" {
		bad := m.chance[0] == 'x'
		m.chance = m.chance[1:]
		return bad
	}
	if m.balancer != nil {
		return m.balancer.IntN(m.replicas) == 0
	}
	return m.replicas > 1 && m.requests%m.replicas == 0
}

func (m *model) takes(id int, now time.Time) bool {
	item := m.items[id]
	return (m.bad == nil || !m.bad(id)) && (m.maxAge == 0 || now.Sub(item.born) <= m.maxAge) && (!m.strictOrder || item.batch >= m.newest[item.series])
}

func (m *model) store(ids []int, now time.Time) {
	for _, id := range ids {
		item := &m.items[id]
		if m.newest[item.series] = max(m.newest[item.series], item.batch); item.stored.IsZero() {
			item.stored, m.order = now, append(m.order, id)
		} else {
			m.duplicates++
		}
	}
}

// missing returns the items from first on that are neither bad nor stored.
func (m *model) missing(first int) (ids []int) {
	m.change(func() {
		for id := first; id < len(m.items); id++ {
			if m.items[id].stored.IsZero() && (m.bad == nil || !m.bad(id)) {
				ids = append(ids, id)
			}
		}
	})
	return ids
}

// wantGoodData checks that every item from first on is stored, unless it is bad.
func (m *model) wantGoodData(r *rig, first int) {
	r.Helper()
	if missing := m.missing(first); len(missing) > 0 {
		r.Errorf("%d good items are missing, from %d to %d, with %+v after %d requests", len(missing), missing[0], missing[len(missing)-1], r.Stats(), m.count(&m.requests))
	}
}

func (m *model) count(counter *int) (n int) {
	m.change(func() { n = *counter })
	return n
}

func (m *model) wantAtMost(r *rig, what string, counter *int, most int) {
	r.Helper()
	if n := m.count(counter); n > most {
		r.Errorf("%d %s, want at most %d", n, what, most)
	}
}

// wantBatchesInOrder checks that no item was stored after one of a later batch.
func (m *model) wantBatchesInOrder(r *rig) {
	r.Helper()
	m.change(func() {
		check.Equal(r, "batches are in order", slices.IsSortedFunc(m.order, func(a, b int) int { return m.items[a].batch - m.items[b].batch }), true)
	})
}
