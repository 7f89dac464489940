package otlp_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// What Loki says. Package wire has the sources, and tests the other wordings.
const (
	streamLimit = `maximum active stream limit exceeded when trying to create stream {service_name="a"}, reduce the number of active streams`
	lineTooLong = `max entry size '262144' bytes exceeded for stream '{service_name="a"}' while adding an entry with length '300000' bytes`
	shardRate   = `entry with timestamp 2000-01-01 ignored, reason: 'Per stream rate limit exceeded (limit: 3MB/sec)', user 'fake', total ignored: 7 out of 7 for stream: {__stream_shard__="1"}`
	farBehind   = `entry with timestamp 2000-01-01 ignored, reason: 'entry too far behind', user 'fake', total ignored: 1 out of 10 for stream: {service_name="a"}`
)

var internalError = otlptest.Fail(http.StatusInternalServerError, "oops")

// offer sends batches of n items, whose calls may meet an unclear answer.
func (r *rig) offer(batches, n int) {
	r.Helper()
	for range batches {
		if err := r.export(n); !errors.Is(err, otlp.ErrQueued) {
			check.NoError(r, err)
		}
	}
}

// backlog queues batches of n items during an outage, which ends at once.
func (r *rig) backlog(batches, n int) {
	r.Helper()
	r.sleep(2 * time.Second) // so that no success is recent
	r.collector.Script(unavailable)
	r.queue(batches, n)
}

// poison gives reply to every request that holds one of the items.
func (r *rig) poison(reply otlptest.Reply, ids ...int) {
	r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if slices.ContainsFunc(idsIn(req), func(id int) bool { return slices.Contains(ids, id) }) {
			return reply
		}
		return otlptest.Accept()
	})
}

func (r *rig) wantAllArrivedBut(ids ...int) {
	r.Helper()
	want := slices.DeleteFunc(upTo(0, r.nextID), func(id int) bool { return slices.Contains(ids, id) })
	check.Equal(r, "items accepted", sorted(accepted(r.collector)), want)
}

func (r *rig) ordered() bool { return r.signal.name == "metrics" || r.signal.name == "logs" }

var unclearAnswers = contract{
	{"a backlog outlasts any unclear answer, in order", func(r *rig) {
		for _, status := range []int{500, 408, 522, 530, 404, 401} {
			for _, lasts := range []time.Duration{2 * time.Second, time.Minute} {
				r.start()
				r.collector.Always(otlptest.Fail(status, "oops"))
				r.offer(40, 1)
				r.sleep(lasts)
				check.Equal(r, "state", r.Status().State, telemetry.StateFailing)
				r.collector.Always(otlptest.Accept())
				r.sleep(10 * time.Second)
				r.wantStats(otlp.Stats{Delivered: 40})
			}
		}
		if r.wantAllArrived(); r.ordered() {
			check.Equal(r, "order", accepted(r.collector), upTo(0, r.nextID))
		}
	}},
	{"a spool outlasts an unclear answer", func(r *rig) {
		dir := r.fillSpool(20)
		r.collector.Always(internalError)
		r.start(otlp.WithSpool(dir))
		r.sleep(time.Minute)
		r.collector.Always(otlptest.Accept())
		r.sleep(10 * time.Second)
		r.wantAllArrived()
	}},
	{"steady load outlasts a proxy's 404, and credentials that are late", func(r *rig) {
		r.start()
		for _, reply := range []otlptest.Reply{{}, otlptest.Fail(404, ""), {}, otlptest.Fail(403, ""), otlptest.Fail(401, ""), {}} {
			r.collector.Always(reply)
			for range 40 {
				r.offer(1, 2)
				r.sleep(50 * time.Millisecond)
			}
		}
		r.sleep(10 * time.Second)
		r.wantAllArrived()
	}},
	{"a call that meets an unclear answer has the server's words at once", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Fail(http.StatusUnauthorized, "who are you"))
		err := r.export(2)
		check.ErrorIs(r, err, otlp.ErrQueued)
		check.ErrorHas(r, err, "who are you")
		check.Equal(r, "it tells of a loss", errors.As(err, new(*otlp.LossError)), false)
		r.wantElapsed(0)
		r.sleep(time.Second)
		r.wantStats(otlp.Stats{Delivered: 2})
	}},
	{"one failure among successes is no outage", func(r *rig) {
		r.start()
		r.queue(3, 1)
		r.collector.Script(unavailable)
		r.queue(3, 1)
		check.Equal(r, "state", r.Status().State, telemetry.StateHealthy)
		r.sleep(time.Second)
		if r.signal.name == "metrics" {
			r.wantRequestsAt(0, 0, 0, 0, 100, 100, 100)
		} else {
			r.wantRequestsAt(0, 0, 0, 0, 0, 0, 100)
		}
	}},
	{"a backend that fails half of all requests at random loses nothing", func(r *rig) {
		r.start()
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 1))
		r.collector.Decide(func(otlptest.Request) otlptest.Reply {
			mu.Lock()
			defer mu.Unlock()
			return pick(random, otlptest.Accept(), internalError)
		})
		for range 200 {
			r.offer(1, 1)
			r.sleep(100 * time.Millisecond)
		}
		r.collector.Always(otlptest.Accept())
		r.sleep(time.Minute)
		r.wantAllArrived()
	}},
	{"a batch that alone keeps failing holds nothing up", func(r *rig) {
		for _, reply := range []otlptest.Reply{internalError, otlptest.Fail(403, "oops"), otlptest.Fail(400, "oops")} {
			for _, shape := range []struct {
				batches, bad int
				backlog      bool
			}{{10, 0, false}, {10, 8, false}, {40, 0, true}, {40, 17, true}, {150, 70, true}} {
				r.start()
				r.poison(reply, r.nextID+shape.bad)
				if shape.backlog {
					r.collector.Script(unavailable)
				}
				r.offer(shape.batches, 1)
				r.sleep(2 * time.Second)
				check.Equal(r, fmt.Sprint("delivered of ", shape), r.Stats().Delivered, int64(shape.batches-1))
				_ = r.Shutdown(expired()) // which drops the bad one
			}
		}
	}},
	{"several bad batches under steady load are all found", func(r *rig) {
		r.start()
		bad := []int{5, 6, 7, 8, 9, 40}
		r.poison(internalError, bad...)
		for range 180 {
			r.offer(1, 1)
			r.sleep(500 * time.Millisecond)
		}
		check.Equal(r, "deferred", r.Status().Deferred.Items, 6)
		r.wantAllArrivedBut(bad...)
	}},
	{"an outage clears the batch that failed just before it", func(r *rig) {
		r.start()
		r.queue(3, 1)
		r.collector.Script(internalError, otlptest.Accept())
		r.offer(2, 1)
		r.collector.Always(internalError)
		for range 60 {
			r.offer(1, 1)
			r.sleep(time.Second)
		}
		r.collector.Always(otlptest.Accept())
		r.sleep(10 * time.Second)
		r.wantAllArrived()
	}},
	{"items that are sent again after a lost answer are counted", func(r *rig) {
		r.start(otlp.WithoutGaps())
		r.collector.Script(unavailable, otlptest.Hang(), unavailable, otlptest.Reset())
		r.queue(1, 7)
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 7, Resent: 14})
		check.Equal(r, "the metric", r.recording.Metric(r, "holdfast.export.resent"), 14)
	}},
}

var badData = contract{
	{"a loss carries its count and reason", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Partial(3, "too old"), otlptest.Hang())
		var got []string
		for _, err := range []error{r.export(5), r.export(4), r.Shutdown(expired())} {
			if loss, ok := errors.AsType[*otlp.LossError](err); ok {
				got = append(got, fmt.Sprint(loss.Items, " ", loss.Reason))
			}
		}
		check.Equal(r, "losses", got, []string{"3 rejected", "4 shutdown"})
	}},
	{"a 400 for a wrong path is not the data's fault", func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Fail(http.StatusBadRequest, `unsupported path requested: "/v1/metrics"`))
		r.offer(10, 1)
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Queued: 10})
	}},
	{"what a backend says it has stored of a request is not sent again", func(r *rig) {
		for _, batches := range []int{50, 200} {
			r.start()
			stored, first := newTally(), r.nextID
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				if stored.add(idsIn(req)); slices.Contains(idsIn(req), first+255) {
					return otlptest.Fail(400, lineTooLong)
				}
				return otlptest.Accept().After(100 * time.Millisecond)
			})
			r.backlog(batches, 10)
			r.sleep(time.Minute)
			for _, id := range upTo(first, r.nextID) {
				if stored.of(id) != 1 {
					r.Fatalf("item %d was stored %d times", id-first, stored.of(id))
				}
			}
		}
	}},
	{"what may have been stored of a shared request counts as resent", func(r *rig) {
		r.start()
		r.poison(otlptest.Fail(400, "in words unknown"), 50)
		r.backlog(110, 1)
		r.sleep(time.Minute)
		r.wantAllArrivedBut(50)
		check.Equal(r, "some count as resent", r.Stats().Resent > 0, true)
	}},
	{"a 429 that says partly stored is throttling at first", func(r *rig) {
		for _, words := range []string{streamLimit, shardRate} {
			r.start()
			r.collector.Always(otlptest.Fail(http.StatusTooManyRequests, words))
			r.backlog(20, 3)
			r.sleep(100 * time.Second)
			r.collector.Always(otlptest.Accept())
			r.sleep(6 * time.Second)
			r.wantAllArrived()
		}
	}},
	{"a 429 for one stream that lasts holds up fresh data only at first", func(r *rig) {
		r.start(otlp.WithoutGaps())
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if slices.ContainsFunc(idsIn(req), func(id int) bool { return id%2 == 0 }) {
				return otlptest.Fail(http.StatusTooManyRequests, streamLimit)
			}
			return otlptest.Accept()
		})
		for range 30 {
			_ = r.export(1) // the counts are checked instead
			r.sleep(5 * time.Second)
		}
		check.Equal(r, "queued", r.Stats().Queued, 0)
		before := len(r.collector.Requests())
		for range 20 {
			check.ErrorIs(r, r.export(2), otlp.ErrRejected)
		}
		check.Equal(r, "requests", len(r.collector.Requests())-before, 20)
	}},
	{"a backend that refuses what is far behind its newest refuses nothing", func(r *rig) {
		if !r.ordered() {
			r.Skip("traces have no order")
		}
		r.start()
		r.collector.Always(unavailable)
		for range 300 {
			r.queue(1, 1)
			r.sleep(10 * time.Second)
		}
		var mu sync.Mutex
		newest, requests := 0, 0
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			mu.Lock()
			defer mu.Unlock()
			ids := idsIn(req)
			if requests++; requests == 2 {
				return unavailable
			} else if ids[0] < newest-6 {
				return otlptest.Fail(http.StatusBadRequest, farBehind)
			}
			newest = max(newest, slices.Max(ids))
			return otlptest.Accept()
		})
		r.sleep(time.Minute)
		r.wantAllArrived()
	}},
}

var sizes = contract{
	{"too large is understood under any status", func(r *rig) {
		for _, tc := range []struct {
			status  int
			message string
		}{
			{429, "RATE_LIMITED: batch size (%d bytes) exceeds ingestion limit (local: 50000 bytes/s, global: 0 bytes/s, burst: 65536 bytes)"},
			{400, "cannot decode OpenTelemetry protocol data: too big data size exceeding -opentelemetry.maxRequestSize=%d bytes"},
			{503, "element size too large (%d)"},
			{500, "grpc: received message larger than max (%d vs. 65536)"},
		} {
			r.start()
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				if req.Bytes > 65536 {
					return otlptest.Fail(tc.status, fmt.Sprintf(tc.message, req.Bytes))
				}
				return otlptest.Accept()
			})
			r.padding = strings.Repeat("x", 10_000)
			r.queue(2, 20)
			r.wantStats(otlp.Stats{Delivered: 40})
		}
		r.wantElapsed(0)
	}},
	{"a limit that holds is remembered", func(r *rig) {
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if req.Bytes > 100_000 {
				return otlptest.Fail(http.StatusRequestEntityTooLarge, "")
			}
			return otlptest.Accept()
		})
		r.padding = strings.Repeat("x", 10_000)
		r.queue(50, 16)
		r.wantAllArrived()
		if refused := slices.DeleteFunc(r.collector.Requests(), func(req otlptest.Request) bool { return req.Accepted }); len(refused) > 8 {
			r.Errorf("%d of 50 batches were sent whole", len(refused))
		}
	}},
	{"a stray 413 is forgotten", func(r *rig) {
		r.start()
		var strayed atomic.Bool
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if req.Items > 1 && !strayed.Swap(true) {
				return otlptest.Fail(http.StatusRequestEntityTooLarge, "")
			}
			return otlptest.Accept()
		})
		r.backlog(110, 1)
		r.sleep(time.Minute)
		check.Equal(r, "a 413 was given", strayed.Load(), true)
		before := len(r.collector.Requests())
		r.padding = strings.Repeat("x", 100)
		r.backlog(500, 1)
		r.sleep(time.Minute)
		if r.wantAllArrived(); len(r.collector.Requests())-before > 8 {
			r.Errorf("500 batches took %d requests", len(r.collector.Requests())-before)
		}
	}},
	{"a shared request keeps to the limits on items and on bytes as sent", func(r *rig) {
		r.start()
		r.backlog(110, 120)
		r.sleep(time.Minute)
		r.padding = strings.Repeat("\x01", 2000) // six times as long in JSON
		r.backlog(110, 5)
		r.sleep(time.Minute)
		r.wantAllArrived()
		for _, req := range r.collector.Requests() {
			if req.Items > 8192 || req.Bytes > 960<<10 {
				r.Errorf("a request has %d items and %d bytes", req.Items, req.Bytes)
			}
		}
	}},
}
