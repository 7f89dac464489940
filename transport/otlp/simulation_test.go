package otlp_test

import (
	"cmp"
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
					t.Logf("to repeat: go test ./transport/otlp -v -run TestSimulation -seed %d -schedules 1", seed)
				}
			}()
			// The bubble itself fails the test if a goroutine is left behind.
			synctest.Test(t, func(t *testing.T) { simulate(t, uint64(seed)) })
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type behavior string

const (
	accept       behavior = "accepted"
	partial      behavior = "a partial success"
	throttle     behavior = "429 with a hint"
	rateLimited  behavior = "429"
	overload     behavior = "503"
	hang         behavior = "no answer"
	reset        behavior = "a reset"
	deny         behavior = "401"
	notFound     behavior = "404"
	broken       behavior = "500"
	refuse       behavior = "400"
	tooOld       behavior = "400, out of order"
	partlyStored behavior = "429, partly stored"
	tooLarge     behavior = "413"
)

var behaviors = []behavior{accept, partial, throttle, rateLimited, overload, hang, reset, deny, notFound, broken, refuse, tooOld, partlyStored, tooLarge}

func (b behavior) unclear() bool { return b == deny || b == broken || b == notFound }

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
	// failedAt is the first failure of an outage, and zero once a later request
	// has been answered. A failure soon after a success begins no outage.
	failedAt, servedAt time.Time

	order  orderCheck
	poison map[int]behavior // what a request with that item always gets
	flukes map[int]int      // unclear answers that an item got among successes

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
	if testing.Verbose() {
		w.t.Logf("%s to %s: %v got %s", began.Format("04:05.000"), now.Format("04:05.000"), ids, act)
	}
	failed := slices.Contains([]behavior{throttle, overload, hang, reset, deny, broken, notFound, rateLimited}, act)
	switch {
	case !failed && act != refuse && act != tooLarge:
		if w.servedAt = now; !began.Before(w.failedAt) {
			w.failedAt = time.Time{}
		}
	case failed && w.failedAt.IsZero() && (w.servedAt.IsZero() || began.Sub(w.servedAt) > time.Second) && !w.order.failedBefore(ids):
		w.failedAt = now
	}
	if failed {
		w.order.failed(ids, now)
	} else if act == accept || act == partial {
		w.order.accepted(w.t, ids, began)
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
	case deny, broken, notFound:
		return answer(map[behavior]int{deny: 401, broken: 500, notFound: 404}[act], nil, nil), nil
	case rateLimited:
		return answer(http.StatusTooManyRequests, nil, []byte("the tenant exceeded the request rate limit")), nil
	case refuse, tooLarge:
		mark(w.refused)
		return answer(map[behavior]int{refuse: 400, tooLarge: 413}[act], nil, nil), nil
	case tooOld:
		mark(w.refused)
		return answer(http.StatusBadRequest, nil, []byte("out of order sample")), nil
	case partlyStored:
		mark(w.answered)
		w.rejected += int64(len(ids))
		return answer(http.StatusTooManyRequests, nil, []byte(streamLimit)), nil
	case hang:
		return nil, req.Context().Err()
	}
	return nil, io.ErrUnexpectedEOF
}

func (w *world) arrive(ids []int, now time.Time) (act behavior, latency, hint time.Duration) {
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
	latency, act = 1+time.Duration(w.random.Int64N(int64(w.latency))), pick(w.random, w.mood...)
	// A backend that failed one batch again and again, and took the others, would
	// be calling it bad.
	if act.unclear() && slices.Contains(w.mood, accept) {
		if w.flukes[ids[0]]++; w.flukes[ids[0]] > 2 {
			act = accept
		}
	}
	for _, id := range ids {
		if poison, ok := w.poison[id]; ok && (act == accept || act == partial) {
			act = poison
		}
	}
	return act, latency, pick(w.random, time.Second, 4*time.Second, 20*time.Second)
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

// expect tells the world of a batch, and of what it always gets if it is bad.
func (w *world) expect(ids []int, always behavior) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if w.order.exported[id] = time.Now(); always != accept {
			w.poison[id], w.refused[id] = always, true
		}
	}
}

// An orderCheck holds logs and metrics to their order. A batch may be passed
// only once it has been failing for 5 s, or, among logs, by those up to 15 s
// younger.
type orderCheck struct {
	signal                 string
	exported, failingSince map[int]time.Time
	newest                 int
	// lastFailure is when a request that had been failing for 5 s last did. A
	// request that follows it at once may pass the batches below it.
	lastFailure  time.Time
	excusedBelow int
}

func (o *orderCheck) failedBefore(ids []int) bool { return !o.failingSince[ids[0]].IsZero() }

func (o *orderCheck) failed(ids []int, now time.Time) {
	for _, id := range ids {
		o.failingSince[id] = cmp.Or(o.failingSince[id], now)
	}
	if now.Sub(o.failingSince[ids[0]]) >= 5*time.Second {
		o.lastFailure = now
	}
}

func (o *orderCheck) accepted(t *testing.T, ids []int, began time.Time) {
	first, last := ids[0], ids[len(ids)-1]
	switch late := o.exported[o.newest].Sub(o.exported[first]); {
	case first >= o.newest || first < o.excusedBelow:
	case o.signal == "metrics", o.signal == "logs" && late > 15*time.Second && (!o.failedBefore(ids) || time.Since(o.failingSince[first]) < 5*time.Second):
		t.Errorf("item %d was accepted after item %d, which is %v younger", first, o.newest, late)
	}
	if o.newest = max(o.newest, last); began.Equal(o.lastFailure) {
		o.excusedBelow = max(o.excusedBelow, last)
	}
}

// restarted forgets what a new exporter cannot know.
func (w *world) restarted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hintEnds, w.failedAt, w.servedAt = time.Time{}, time.Time{}, time.Time{}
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
		poison: map[int]behavior{}, flukes: map[int]int{},
	}
	w.order = orderCheck{signal: w.signal.name, exported: map[int]time.Time{}, failingSince: map[int]time.Time{}}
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
	for range 60 { // a bad batch is known only by the good ones around it
		time.Sleep(5 * time.Second)
		s.export(context.Background(), 1, accept)
	}
	time.Sleep(time.Minute)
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
		s.sleep(pick(s.random, 7*time.Millisecond, 430*time.Millisecond, 3100*time.Millisecond, 12*time.Second))
	case n < 90:
		fault := func() behavior { return pick(s.random, behaviors...) }
		s.world.setMood(pick(s.random, time.Millisecond, 300*time.Millisecond, 3*time.Second),
			pick(s.random, []behavior{accept}, []behavior{fault()}, []behavior{accept, fault(), fault()})...)
	case n < 97:
		s.calls.Go(func() { _ = exp.ForceFlush(ctx) })
	default:
		s.restart(ctx)
	}
}

// sleep keeps exporting while the answers are unclear. Only other data can show
// that a batch which keeps getting them is not at fault.
func (s *simulation) sleep(d time.Duration) {
	for ; d > time.Second && slices.ContainsFunc(s.world.mood, behavior.unclear); d -= time.Second {
		time.Sleep(time.Second)
		s.export(context.Background(), 1, accept)
		synctest.Wait()
	}
	time.Sleep(d)
}

func (s *simulation) export(ctx context.Context, items int, always behavior) {
	exp, ids := s.sender, upTo(s.nextID, s.nextID+items)
	s.nextID, s.taken = s.nextID+len(ids), s.taken+int64(len(ids))
	s.world.expect(ids, always)
	s.calls.Go(func() {
		began := time.Now()
		err := exp.send(ctx, ids, "")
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
