package otlp_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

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
	partlyStored behavior = "400, partly stored"
	tooLarge     behavior = "413"
)

var behaviors = []behavior{accept, partial, throttle, rateLimited, overload, hang, reset, deny, notFound, broken, refuse, partlyStored, tooLarge}

// A world is the backends of a simulation, and checks what reaches them.
type world struct {
	t           *testing.T
	signal      signal
	concurrency int
	// sites are the primary and, in some schedules, a fallback.
	sites []*site

	mu     sync.Mutex
	random *rand.Rand
	order  orderCheck
	poison map[int]behavior // what a request with that item always gets

	answered, refused map[int]bool
	delivered         int64
	toldLost          int64 // items, by the gaps that it accepted
	rejected          int64 // at least: a refusal of a shared request is not final
}

// A site is one backend. Its world's lock guards it.
type site struct {
	*world
	link *testkit.Link // nil for one without limit

	mood     []behavior // what it picks from
	latency  time.Duration
	inFlight int
	newest   int // of the items that it has accepted
	// The rules bind requests that begin after, not at, these instants.
	hintGiven, hintEnds time.Time
	// failedAt is the first failure of an outage, and zero once a later request
	// has been answered. A failure soon after a success begins no outage.
	failedAt, servedAt time.Time
}

func (w *world) addSite(link *testkit.Link) otlp.Option {
	s := &site{world: w, link: link, mood: []behavior{accept}, latency: time.Millisecond}
	w.sites = append(w.sites, s)
	return through(s.RoundTrip)
}

func (s *site) RoundTrip(req *http.Request) (*http.Response, error) {
	ids, lost := s.decode(req) // a request of gaps has no ids, and neither has a canary
	began := time.Now()
	act, latency, hint := s.arrive(ids, began)
	if act == hang {
		latency = time.Hour
	}
	if s.link != nil && s.link.Transfer(req.Context(), int(req.ContentLength)) != nil {
		latency = time.Hour
	}
	select {
	case <-time.After(latency):
	case <-req.Context().Done():
		act = hang
	}
	req.Body, _ = req.GetBody()
	if after, _ := s.decode(req); !slices.Equal(after, ids) {
		s.t.Errorf("the request for items %v changed in flight", ids)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	now := time.Now()
	if testing.Verbose() {
		s.t.Logf("%s to %s at site %d: %v got %s", began.Format("04:05.000"), now.Format("04:05.000"), slices.Index(s.sites, s), ids, act)
	}
	failed := act != accept && act != partial
	// Only a retryable answer to one item that has not failed before is sure to start an outage.
	mayBeItsFault := !slices.Contains([]behavior{throttle, overload, hang, reset, rateLimited}, act) || len(ids) != 1 || s.order.batches[ids[0]].failed
	switch {
	case !failed || mayBeItsFault:
		if s.servedAt = now; !began.Before(s.failedAt) {
			s.failedAt = time.Time{}
		}
	case s.failedAt.IsZero() && (s.servedAt.IsZero() || began.Sub(s.servedAt) > time.Second):
		s.failedAt = now
	}
	switch {
	case len(ids) == 0 && !failed:
		s.toldLost, act = s.toldLost+lost, accept
	case len(ids) == 0:
	case failed:
		s.order.failed(ids)
	default:
		s.order.accepted(s.t, ids, s.newest)
		if len(ids) > 1 {
			s.newest = max(s.newest, slices.Max(ids))
		}
	}
	mark := func(set map[int]bool) {
		for _, id := range ids {
			if s.answered[id] {
				s.t.Errorf("item %d was sent again after it was accepted", id)
			}
			set[id] = true
		}
	}
	switch act {
	case accept:
		mark(s.answered)
		s.delivered += int64(len(ids))
		return answer(http.StatusOK, nil, nil), nil
	case partial:
		mark(s.answered)
		s.delivered, s.rejected = s.delivered+int64(len(ids))-1, s.rejected+1
		oneRejected := protowire.AppendBytes([]byte{1<<3 | 2}, []byte{1 << 3, 1})
		return answer(http.StatusOK, http.Header{"Content-Type": {"application/x-protobuf"}}, oneRejected), nil
	case throttle:
		if ends := now.Add(hint); ends.After(s.hintEnds) {
			s.hintGiven, s.hintEnds = now, ends
		}
		return answer(http.StatusTooManyRequests, http.Header{"Retry-After": {fmt.Sprint(hint.Seconds())}}, nil), nil
	case overload:
		return answer(http.StatusServiceUnavailable, nil, nil), nil
	case deny, broken, notFound:
		return answer(map[behavior]int{deny: 401, broken: 500, notFound: 404}[act], nil, nil), nil
	case rateLimited:
		return answer(http.StatusTooManyRequests, nil, []byte("the tenant exceeded the request rate limit")), nil
	case refuse, tooLarge:
		mark(s.refused)
		return answer(map[behavior]int{refuse: 400, tooLarge: 413}[act], nil, nil), nil
	case partlyStored:
		mark(s.answered)
		s.rejected += int64(len(ids))
		return answer(http.StatusBadRequest, nil, []byte(lineTooLong)), nil
	case hang:
		return nil, req.Context().Err()
	}
	return nil, io.ErrUnexpectedEOF
}

func (s *site) arrive(ids []int, now time.Time) (act behavior, latency, hint time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.After(s.hintGiven) && now.Before(s.hintEnds) {
		s.t.Errorf("a request came %v before the hint was up", s.hintEnds.Sub(now))
	}
	if s.inFlight++; s.inFlight > s.concurrency {
		s.t.Errorf("%d requests are in flight", s.inFlight)
	}
	if !s.failedAt.IsZero() && now.After(s.failedAt) && s.inFlight > 1 {
		s.t.Errorf("%d requests are in flight after a failure", s.inFlight)
	}
	latency, act = 1+time.Duration(s.random.Int64N(int64(s.latency))), pick(s.random, s.mood...)
	for _, id := range ids {
		if poison, ok := s.poison[id]; ok && (act == accept || act == partial) {
			act = poison
		}
	}
	return act, latency, pick(s.random, time.Second, 4*time.Second, 20*time.Second)
}

func (w *world) decode(req *http.Request) (ids []int, lost int64) {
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
	for _, gap := range gapsIn(data) {
		lost += gap["holdfast.gap.items"].(int64)
	}
	return idsIn(data), lost
}

func (s *site) setMood(latency time.Duration, mood ...behavior) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latency, s.mood = latency, mood
}

// expect tells the world of a batch, and of what it always gets if it is bad.
func (w *world) expect(ids []int, always behavior) {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch := &exported{at: time.Now(), first: ids[0], last: ids[len(ids)-1]}
	for _, id := range ids {
		if w.order.batches[id] = batch; always != accept {
			w.poison[id], w.refused[id] = always, true
		}
	}
}

// An orderCheck holds logs and metrics to their order. A batch may be passed only once it
// has failed, by a single item that checks the backend or, among logs, by batches up to
// 15 s younger.
type orderCheck struct {
	signal  string
	batches map[int]*exported // by item
}

// exported is what an orderCheck knows of a batch.
type exported struct {
	at          time.Time
	failed      bool
	first, last int // items
}

func (o *orderCheck) failed(ids []int) {
	for _, id := range ids {
		o.batches[id].failed = true
	}
}

// accepted checks a request to a backend whose newest item is the given one.
func (o *orderCheck) accepted(t *testing.T, ids []int, newest int) {
	first := o.batches[ids[0]]
	late := o.batches[newest].at.Sub(first.at)
	if o.batches[newest] != first && ids[0] < newest && !first.failed && (o.signal == "metrics" || o.signal == "logs" && late > 15*time.Second) {
		t.Errorf("item %d was accepted after item %d, which is %v younger", ids[0], newest, late)
	}
}

// restarted forgets what a new exporter cannot know.
func (w *world) restarted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sites {
		s.hintEnds, s.failedAt, s.servedAt = time.Time{}, time.Time{}, time.Time{}
	}
}
