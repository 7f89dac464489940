package otlp_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var (
	schedules = flag.Int("schedules", 300, "how many schedules TestSimulation runs")
	firstSeed = flag.Int("seed", 1, "the seed of its first schedule")
)

// TestSimulation drives the real exporters through random schedules. The seed
// fixes the settings, the calls and the collector's moods; goroutines that
// wake at the same instant may still run in either order.
func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*schedules && !t.Failed(); seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("to repeat: go test ./transport/otlp -run TestSimulation -seed %d -schedules 1", seed)
				}
			}()
			// The bubble itself fails the test if a goroutine is left behind.
			synctest.Test(t, func(t *testing.T) { simulate(t, uint64(seed)) })
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type behavior int

const (
	accept behavior = iota
	throttle
	overload
	hang
	reset
	partial
	refuse
	deny
	tooLarge
	behaviors
)

// world is the collector, and checks what reaches it.
type world struct {
	t           *testing.T
	signal      signal
	concurrency int

	mu       sync.Mutex
	random   *rand.Rand
	mood     []behavior // what it picks from
	latency  time.Duration
	inFlight int
	// The rules bind requests that begin after, not at, these instants.
	hintGiven, hintEnds time.Time
	failedAt            time.Time // zero once a later request has been answered
	lastID              int

	answered, refused map[int]bool
	delivered         int64
	rejected          int64 // at least: a refusal of a shared request is not final
}

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	ids := w.decode(req)
	began := time.Now()
	act, latency, hint := w.arrive(ids, began)
	if act == hang {
		latency = time.Hour
	}
	select {
	case <-time.After(latency):
	case <-req.Context().Done():
		act = hang
	}
	if req.Body, _ = req.GetBody(); !slices.Equal(w.decode(req), ids) {
		w.t.Errorf("the request for items %v changed in flight", ids)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.inFlight--
	now := time.Now()
	if slices.Contains([]behavior{throttle, overload, hang, reset, deny}, act) {
		if w.failedAt.IsZero() {
			w.failedAt = now
		}
	} else if !began.Before(w.failedAt) {
		w.failedAt = time.Time{}
	}
	mark := func(set map[int]bool) {
		for _, id := range ids {
			if w.answered[id] {
				w.t.Errorf("item %d was sent again after it was accepted", id)
			}
			set[id] = true
		}
	}
	switch act {
	case accept:
		mark(w.answered)
		w.delivered += int64(len(ids))
		return answer(http.StatusOK, nil, nil), nil
	case partial:
		mark(w.answered)
		w.delivered, w.rejected = w.delivered+int64(len(ids))-1, w.rejected+1
		oneRejected := protowire.AppendBytes([]byte{1<<3 | 2}, []byte{1 << 3, 1})
		return answer(http.StatusOK, http.Header{"Content-Type": {"application/x-protobuf"}}, oneRejected), nil
	case throttle:
		if ends := now.Add(hint); ends.After(w.hintEnds) {
			w.hintGiven, w.hintEnds = now, ends
		}
		return answer(http.StatusTooManyRequests, http.Header{"Retry-After": {fmt.Sprint(hint.Seconds())}}, nil), nil
	case overload:
		return answer(http.StatusServiceUnavailable, nil, nil), nil
	case refuse, deny, tooLarge:
		mark(w.refused)
		return answer(map[behavior]int{refuse: 400, deny: 401, tooLarge: 413}[act], nil, nil), nil
	case hang:
		return nil, req.Context().Err()
	}
	return nil, io.ErrUnexpectedEOF
}

func (w *world) arrive(ids []int, now time.Time) (_ behavior, latency, hint time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.After(w.hintGiven) && now.Before(w.hintEnds) {
		w.t.Errorf("a request came %v before the hint was up", w.hintEnds.Sub(now))
	}
	if w.inFlight++; w.inFlight > w.concurrency {
		w.t.Errorf("%d requests are in flight", w.inFlight)
	}
	if !w.failedAt.IsZero() && now.After(w.failedAt) && w.inFlight > 1 {
		w.t.Errorf("%d requests are in flight after a failure", w.inFlight)
	}
	if w.signal.name == "metrics" {
		if ids[0] < w.lastID {
			w.t.Errorf("item %d came after item %d", ids[0], w.lastID)
		}
		w.lastID = ids[0]
	}
	latency = 1 + time.Duration(w.random.Int64N(int64(w.latency)))
	return pick(w.random, w.mood...), latency, pick(w.random, time.Second, 4*time.Second, 20*time.Second)
}

func (w *world) decode(req *http.Request) []int {
	body, err := io.ReadAll(req.Body)
	data := otlptest.Request{Traces: ptrace.NewTraces(), Metrics: pmetric.NewMetrics(), Logs: plog.NewLogs()}
	switch {
	case err != nil:
	case strings.HasSuffix(req.URL.Path, "metrics"):
		data.Metrics, err = new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
	case strings.HasSuffix(req.URL.Path, "logs"):
		data.Logs, err = new(plog.ProtoUnmarshaler).UnmarshalLogs(body)
	default:
		data.Traces, err = new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
	}
	if err != nil {
		w.t.Error(err)
	}
	return idsIn(data)
}

func (w *world) setMood(latency time.Duration, mood ...behavior) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latency, w.mood = latency, mood
}

// restarted forgets what a new exporter cannot know.
func (w *world) restarted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hintEnds, w.failedAt, w.lastID = time.Time{}, time.Time{}, 0
}

// simulation is a program that exports to a world.
type simulation struct {
	*testing.T
	sender
	random    *rand.Rand
	world     *world
	recording *spantest.Recording
	opts      []otlp.Option
	spool     string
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
		t: t, signal: pick(random, signals...), concurrency: pick(random, 1, 2, 4), random: rand.New(rand.NewPCG(seed, 1)),
		mood: []behavior{accept}, latency: time.Millisecond, answered: map[int]bool{}, refused: map[int]bool{},
	}
	s := &simulation{T: t, random: random, world: w, recording: spantest.New(), roomy: random.IntN(3) > 0}
	s.opts = []otlp.Option{
		otlp.WithHTTPClient(&http.Client{Transport: w}), otlp.WithConcurrency(w.concurrency),
		otlp.WithTracerProvider(s.recording.TracerProvider), otlp.WithoutJitter(),
		otlp.WithBreaker(pick(random, 1, 5), pick(random, time.Second, 5*time.Second)),
		pick(random, otlp.WithName("plain"), otlp.WithoutSuccessSpans(), otlp.WithLimiter(resilience.NewLimiter(20, 1))),
	}
	if random.IntN(3) == 0 {
		// Without splitting no batch is half delivered, and so replayed in part.
		s.spool = t.TempDir()
		s.opts = append(s.opts, otlp.WithSpool(s.spool), otlp.WithoutSplitting())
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
	w.setMood(time.Millisecond, accept)
	time.Sleep(5 * time.Minute)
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
		ids := upTo(s.nextID, s.nextID+1+s.random.IntN(6))
		s.nextID, s.taken = s.nextID+len(ids), s.taken+int64(len(ids))
		s.calls.Go(func() {
			began := time.Now()
			err := exp.send(ctx, ids, "")
			if took := time.Since(began); s.roomy && took > time.Second {
				s.Errorf("an export call took %v", took)
			}
			if err != nil && !errors.Is(err, otlp.ErrRejected) && !errors.Is(err, otlp.ErrDropped) {
				s.Error(err)
			}
		})
	case n < 75:
		time.Sleep(pick(s.random, 7*time.Millisecond, 430*time.Millisecond, 3100*time.Millisecond, 12*time.Second))
	case n < 90:
		fault := func() behavior { return behavior(s.random.IntN(int(behaviors))) }
		s.world.setMood(pick(s.random, time.Millisecond, 300*time.Millisecond, 3*time.Second),
			pick(s.random, []behavior{accept}, []behavior{fault()}, []behavior{accept, fault(), fault()})...)
	case n < 97:
		s.calls.Go(func() { _ = exp.ForceFlush(ctx) })
	default:
		s.restart(ctx)
	}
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
		if !w.answered[id] && w.refused[id] {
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
	if s.spool != "" {
		check.Equal(s, "files left", batchFiles(s, s.spool), nil)
	}
	check.Equal(s, "spans left open", len(s.recording.Started()), len(s.recording.Ended()))
}
