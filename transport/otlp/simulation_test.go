package otlp_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
)

var (
	schedules = flag.Int("schedules", 0, "how many schedules TestSimulation runs, in place of its usual number")
	firstSeed = flag.Int("seed", 1, "the seed of its first schedule")
)

// TestSimulation drives the real exporters through random schedules. The seed
// fixes the settings, the calls and the collector's moods; goroutines that
// wake at the same instant may still run in either order.
func TestSimulation(t *testing.T) {
	count := cmp.Or(*schedules, check.Scale(15, 100, 10_000))
	for seed := *firstSeed; seed < *firstSeed+count && !t.Failed(); seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("to repeat: go test ./transport/otlp -v -run TestSimulation -seed %d -schedules 1", seed)
				}
			}()
			// The bubble itself fails the test if a goroutine is left behind.
			check.InBubble(t, func(t *testing.T) { simulate(t, uint64(seed)) })
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// simulation is a program that exports to a world.
type simulation struct {
	*testing.T
	sender
	random    *rand.Rand
	world     *world
	recording *spantest.Recording
	opts      []otlp.Option
	spool     string
	padding   string
	// roomy says that no limit is in reach, so only Shutdown may drop.
	roomy bool

	calls   sync.WaitGroup
	nextID  int
	taken   int64      // by this exporter
	earlier otlp.Stats // of those before it
}

func simulate(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		t: t, signal: pick(random, signals...), concurrency: pick(random, 1, 2, 4, 32), random: rand.New(rand.NewPCG(seed, 1)),
		answered: map[int]bool{}, refused: map[int]bool{},
		poison: map[int]behavior{},
	}
	w.order = orderCheck{signal: w.signal.name, batches: map[int]*exported{}}
	s := &simulation{T: t, random: random, world: w, recording: spantest.New(), roomy: random.IntN(3) > 0}
	s.padding = strings.Repeat("x", pick(random, 0, 0, 3000))
	link := func() *testkit.Link {
		return pick(random, nil, nil, testkit.NewLink(20e3, 50*time.Millisecond))
	}
	s.opts = []otlp.Option{
		w.addSite(link()), otlp.WithConcurrency(w.concurrency),
		otlp.WithTracerProvider(s.recording.TracerProvider), otlp.WithoutJitter(),
		otlp.WithBreaker(pick(random, 1, 5), pick(random, time.Second, 5*time.Second)),
		pick(random, otlp.WithName("plain"), otlp.WithoutSuccessSpans(), otlp.WithLimiter(resilience.NewLimiter(20, 1))),
	}
	if random.IntN(3) == 0 {
		s.opts = append(s.opts, otlp.WithFallback(w.addSite(link())))
	}
	if random.IntN(3) == 0 {
		s.spool = t.TempDir()
		s.opts = append(s.opts, pick(random, otlp.WithSpool, otlp.WithSharedSpool)(s.spool))
	}
	if !s.roomy {
		limits := []otlp.Option{otlp.WithQueueBytes(1500), otlp.WithSpoolBytes(20_000), otlp.WithMaxAge(15 * time.Second), otlp.WithPolicy(resilience.Tries(3))}
		if s.spool == "" {
			limits = append(limits, otlp.WithoutQueue())
		}
		s.opts = append(s.opts, pick(random, limits...), pick(random, limits...))
	}

	s.start()
	for range 60 {
		s.step()
		s.checkCounts()
	}
	for _, site := range w.sites {
		site.setMood(time.Millisecond, accept)
	}
	// A bad batch is known only by the good ones around it. After an unclear answer
	// that takes 10 minutes.
	for end := time.Now().Add(30 * time.Minute); s.Stats().Queued > 0 && time.Now().Before(end); {
		s.export(context.Background(), 1, accept)
		time.Sleep(20 * time.Second)
		synctest.Wait()
	}
	check.Equal(t, "queued, long after recovery", s.Stats().Queued, 0)
	check.NoError(t, s.Shutdown(context.Background()))
	s.stopped()
	s.checkOutcome()
}

func (s *simulation) start() {
	s.world.restarted()
	s.sender = open(s.T, s.world.signal, s.opts...)
	s.taken = s.earlier.Queued
}

func (s *simulation) stopped() {
	s.calls.Wait()
	s.checkCounts()
	stats := s.Stats()
	if s.spool == "" && stats.Queued != 0 {
		s.Errorf("%d items are queued after Shutdown", stats.Queued)
	}
	s.earlier = otlp.Stats{
		Delivered: s.earlier.Delivered + stats.Delivered, Rejected: s.earlier.Rejected + stats.Rejected,
		Dropped: s.earlier.Dropped + stats.Dropped, Queued: stats.Queued,
	}
}

// context returns one that has ended, will end soon or late, or never will.
func (s *simulation) context() context.Context {
	timeout := pick(s.random, 0, 300*time.Millisecond, 30*time.Second, -1)
	if timeout < 0 {
		return context.Background()
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	s.Cleanup(cancel)
	return ctx
}

func (s *simulation) step() {
	exp, ctx := s.sender, s.context()
	switch n := s.random.IntN(100); {
	case n < 50:
		s.export(ctx, 1+s.random.IntN(6), pick(s.random, append(slices.Repeat([]behavior{accept}, 30), broken, refuse)...))
	case n < 75:
		time.Sleep(pick(s.random, 7*time.Millisecond, 430*time.Millisecond, 3100*time.Millisecond, 12*time.Second))
	case n < 90:
		fault := func() behavior { return pick(s.random, behaviors...) }
		pick(s.random, s.world.sites...).setMood(pick(s.random, time.Millisecond, 300*time.Millisecond, 3*time.Second),
			pick(s.random, []behavior{accept}, []behavior{fault()}, []behavior{accept, fault(), fault()})...)
	case n < 97:
		s.calls.Go(func() { _ = exp.ForceFlush(ctx) })
	default:
		s.restart(ctx)
	}
}

func (s *simulation) export(ctx context.Context, items int, always behavior) {
	exp, ids := s.sender, upTo(s.nextID, s.nextID+items)
	s.nextID, s.taken = s.nextID+len(ids), s.taken+int64(len(ids))
	s.world.expect(ids, always)
	s.calls.Go(func() {
		began := time.Now()
		err := exp.send(ctx, ids, s.padding)
		if took := time.Since(began); s.roomy && took > time.Second {
			s.Errorf("an export call took %v", took)
		}
		if err != nil && !errors.Is(err, otlp.ErrRejected) && !errors.Is(err, otlp.ErrDropped) && !errors.Is(err, otlp.ErrQueued) {
			s.Error(err)
		}
	})
}

func (s *simulation) restart(ctx context.Context) {
	before := s.Stats()
	if s.roomy && before.Dropped != 0 {
		s.Errorf("%d items were dropped within the limits", before.Dropped)
	}
	err := s.Shutdown(ctx)
	if dropped := s.Stats().Dropped - before.Dropped; (dropped > 0) != errors.Is(err, otlp.ErrDropped) {
		s.Errorf("Shutdown dropped %d items and returned %v", dropped, err)
	}
	s.stopped()
	s.start()
}

func (s *simulation) checkCounts() {
	synctest.Wait()
	stats := s.Stats()
	if min(stats.Delivered, stats.Rejected, stats.Dropped, stats.Queued) < 0 || stats.Delivered+stats.Rejected+stats.Dropped+stats.Queued != s.taken {
		s.Fatalf("%d items were taken, and Stats say %+v", s.taken, stats)
	}
}

func (s *simulation) checkOutcome() {
	w, stats := s.world, s.earlier
	var unanswered, onlyRefused int64
	for id := range s.nextID {
		// A few items from a batch's first to its last stand for all of it.
		if b := w.order.batches[id]; !w.answered[id] && (w.refused[id] || w.refused[b.first] && w.refused[b.last]) {
			onlyRefused++
		} else if !w.answered[id] {
			unanswered++
		}
	}
	// WithoutQueue may give up a batch whose answer is still to come.
	if s.roomy && stats.Delivered != w.delivered || stats.Delivered > w.delivered {
		s.Errorf("the collector took %d items, and Stats say %+v", w.delivered, stats)
	}
	if unanswered > stats.Dropped || stats.Rejected > w.rejected+onlyRefused {
		s.Errorf("%d items were never answered, %d refused, %d rejected in part; Stats say %+v", unanswered, onlyRefused, w.rejected, stats)
	}
	if s.roomy && (s.Stats().Dropped != 0 || s.spool != "" && stats.Dropped != 0) {
		s.Errorf("items were dropped within the limits: %+v", stats)
	}
	if w.toldLost > stats.Rejected+stats.Dropped {
		s.Errorf("gaps told of %d items, and Stats say %+v", w.toldLost, stats)
	}
	if s.spool != "" {
		check.Equal(s, "files left", batchFiles(s, s.spool), nil)
	}
	check.Equal(s, "spans left open", len(s.recording.Started()), len(s.recording.Ended()))
}
