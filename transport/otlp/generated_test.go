package otlp_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// TestGeneratedBackends sends through an outage to backends that combine quirks at random,
// and refuse with any status. Every other one is met without the table of messages.
func TestGeneratedBackends(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+check.Scale(4, 24, 3000); seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 2))
			if seed%2 == 0 {
				withoutPatterns(t)
			}
			inBubble(t, pick(random, signals...), pick(random, protobufWire, protobufWire, grpcWire), func(r *rig) {
				m, description := generateBackend(random, r.signal.name)
				outage := pick(random, 0, 2*time.Minute, 25*time.Minute)
				r.Log(description, "; spacing ", m.spacing, ", burst ", m.burst, ", replicas ", m.replicas, ", at random ", m.balancer != nil, "; an outage of ", outage)
				if random.IntN(3) == 0 {
					r.always = append(r.always, otlp.WithSpool(r.TempDir()))
				}
				meetBackend(r, m, outage)
			})
		})
	}
}

// Each batch that is too large turns out to be too old as well, which must not hide the limit.
func TestALimitIsLearnedFromABacklogThatIsTooOld(t *testing.T) {
	inBubble(t, metrics, protobufWire, func(r *rig) {
		meetBackend(r, &model{
			status: 400, latency: time.Millisecond, maxAge: 20 * time.Minute, maxItems: 10,
			itemRate: 10, burst: 16, spacing: 300 * time.Millisecond, tooSoon: 503,
		}, 25*time.Minute)
	})
}

const generatedBatch = 24 // items

func generateBackend(random *rand.Rand, signal string) (m *model, description string) {
	m = &model{
		status:  pick(random, 400, 400, 403, 409, 413, 422, 429, 500, 503, 504),
		words:   fmt.Sprintf("E%x", random.Uint32()),
		latency: pick[time.Duration](random, 1, 10, 50) * time.Millisecond,
	}
	description = fmt.Sprint(signal, ", status ", m.status, ", latency ", m.latency)
	for _, quirk := range []struct {
		name string
		set  func()
	}{
		{"a limit on items", func() { m.maxItems = pick(random, 10, 100) }},
		{"a limit on bytes", func() { m.maxBytes = pick(random, 2000, 20_000) }},
		{"bad items", func() {
			item, batch := random.IntN(400), random.IntN(30)
			m.bad = func(id int) bool { return id%700 == item || id/generatedBatch == batch }
		}},
		{"an age limit", func() { m.maxAge = 20 * time.Minute }},
		{"strict order", func() { m.strictOrder = signal == "metrics" }},
		{"a rate limit", func() {
			limits := pick(random, "items", "items and requests", "requests", "requests")
			if strings.Contains(limits, "items") {
				m.itemRate, m.burst = 10, pick[float64](random, 16, 100)
			}
			if strings.Contains(limits, "requests") {
				m.spacing, m.tooSoon = pick[time.Duration](random, 100, 100, 300)*time.Millisecond, pick(random, 429, 503)
			}
		}},
		{"few workers", func() { m.workers = pick(random, 1, 2) }},
		{"one bad replica", func() {
			if m.replicas = pick(random, 2, 3, 5); random.IntN(2) == 0 {
				m.balancer = rand.New(rand.NewPCG(random.Uint64(), 0))
			}
		}},
		{"storing part", func() { m.storesPart = true }},
	} {
		if random.IntN(4) == 0 {
			quirk.set()
			description += ", " + quirk.name
		}
	}
	return m, description
}

// refusesMost reports whether m refuses most requests of a backlog, whatever they hold.
func (m *model) refusesMost() bool {
	return m.spacing > 100*time.Millisecond || m.itemRate > 0 && m.burst < generatedBatch
}

func meetBackend(r *rig, m *model, outage time.Duration) {
	const every = 30 * time.Second
	allowance := 1
	if m.refusesMost() {
		allowance = 3
	}
	recovery, freshWithin := time.Duration(allowance)*10*time.Minute, time.Duration(allowance)*2*time.Minute
	r.padding = strings.Repeat("x", 100)
	m.serve(r)
	r.start(otlp.WithoutSuccessSpans())

	m.steadily(r, generatedBatch, every, time.Minute)
	m.change(func() { m.down, m.canaries = true, 0 })
	m.steadily(r, generatedBatch, every, outage)
	requestsBefore, canariesBefore := m.count(&m.requests), m.count(&m.canaries)
	m.change(func() { m.down = false })
	recovered := time.Now()
	m.steadily(r, generatedBatch, every, recovery)
	fresh := r.nextID
	m.steadily(r, generatedBatch, every, 5*time.Minute)
	r.sleep(freshWithin)

	// What could grow too old before the backlog is through is not good.
	firstGood := 0
	for m.maxAge > 0 && m.items[firstGood].born.Add(m.maxAge).Before(recovered.Add(recovery)) {
		firstGood++
	}
	m.wantGoodData(r, firstGood)
	m.change(func() {
		for id, item := range m.items[fresh:] {
			if late := item.stored.Sub(item.born); late > freshWithin {
				r.Fatalf("item %d, which is fresh, took %v", fresh+id, late)
			}
		}
	})
	// Deferred data may take a request every 5 s.
	batches, idle := r.nextID/generatedBatch, int(time.Since(recovered)/(5*time.Second))
	m.wantAtMost(r, "requests", &m.requests, requestsBefore+allowance*25*batches+idle)
	m.wantAtMost(r, "canaries", &m.canaries, canariesBefore+allowance*2*batches)
	m.wantAtMost(r, "canaries in the outage", &canariesBefore, 3+int(outage/(4*time.Second)))
	if m.storesPart {
		m.wantAtMost(r, "duplicates", &m.duplicates, 20*generatedBatch*batches/10)
	} else {
		m.wantAtMost(r, "duplicates", &m.duplicates, 0)
	}
	stats := r.Stats()
	check.Equal(r, "items in the counts", stats.Delivered+stats.Rejected+stats.Dropped+stats.Queued, int64(r.nextID))
}
