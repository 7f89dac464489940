package schedule_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

type rig struct {
	*schedule.Scheduler
	batches []*schedule.Batch
	room    backend.Capacity
	now     time.Time
}

func newRig(order schedule.Order) *rig {
	policy := resilience.Forever().Base(100 * time.Millisecond).Cap(5 * time.Second)
	return &rig{
		Scheduler: schedule.New(schedule.Config{Policy: policy, Order: order, Split: true, Merge: true}, func() uint64 { return math.MaxUint64 }),
		room:      backend.Capacity{MaxBytes: 1 << 20, Slots: 4}, now: time.Unix(1000, 0),
	}
}

// add queues batches of 4 items and 400 bytes.
func (r *rig) add(n int) {
	for range n {
		b := &schedule.Batch{ID: uint64(len(r.batches) + 1), Born: r.now, Items: 4, Size: 400}
		r.batches = append(r.batches, b)
		r.Add(b, 0)
	}
}

// start returns the next request, after waiting for a backoff if need be.
func (r *rig) start() *schedule.Request {
	choice, ok, readyAt := r.Next(r.room, r.now)
	if !ok && !readyAt.IsZero() {
		r.now = readyAt
		choice, ok, _ = r.Next(r.room, r.now)
	}
	if !ok {
		return nil
	}
	return new(r.Start(choice, r.room, r.now))
}

// describe gives a request as its batches' IDs, with the items of one that is cut.
func describe(req *schedule.Request) string {
	if req == nil {
		return "none"
	}
	var parts []string
	for _, p := range req.Parts {
		if parts = append(parts, fmt.Sprint(p.Batch.ID)); !p.Whole() {
			parts[len(parts)-1] += fmt.Sprintf("[%d:%d]", p.Lo, p.Hi)
		}
	}
	return strings.Join(parts, "+")
}

func (r *rig) complete(req *schedule.Request, v wire.Verdict) (dataToBlame bool) {
	_, dataToBlame = r.Complete(req, &wire.Result{Meaning: wire.Meaning{Verdict: v}, Err: errors.New("no")}, r.now)
	return dataToBlame
}

// answer sends one request after the other, and returns what they held.
func (r *rig) answer(verdicts ...wire.Verdict) string {
	var sent []string
	for _, v := range verdicts {
		req := r.start()
		if sent = append(sent, describe(req)); req != nil {
			r.complete(req, v)
		}
	}
	return strings.Join(sent, " ")
}

func (r *rig) states() (states []schedule.State) {
	for _, b := range r.batches {
		states = append(states, b.State())
	}
	return states
}

const ok, notNow, unclear = wire.Accepted, wire.NotNow, wire.Unclear

func TestABatchsStates(t *testing.T) {
	r := newRig(schedule.AnyOrder)
	r.add(5)
	r.answer(ok, wire.BadData)
	sending := r.start()
	r.Drop(r.batches[3], errors.New("no room"))
	check.Equal(t, "states", r.states(), []schedule.State{schedule.Delivered, schedule.Rejected, schedule.Sending, schedule.Dropped, schedule.Waiting})

	r.Drop(r.batches[2], errors.New("its call has left"))
	outcomes, _ := r.Complete(sending, new(wire.Result), r.now)
	check.Equal(t, "a late answer", []any{outcomes[0].Delivered, r.batches[2].State(), r.HoldsUpTo(4), r.HoldsUpTo(5)}, []any{0, schedule.Dropped, false, true})
}

func TestARefusalIsNarrowedDown(t *testing.T) {
	for verdict, want := range map[wire.Verdict]string{
		wire.TooLarge:     "1+2+3+4 1+2 3+4 none none",
		wire.BadData:      "1+2+3+4 1 2 3 4",
		wire.PartlyStored: "1+2+3+4 none none none none",
	} {
		r := newRig(schedule.AnyOrder)
		r.room.MergeBytes = 1600
		r.add(4)
		check.Equal(t, "requests", r.answer(verdict, ok, ok, ok, ok), want)
	}
}

func TestABatchIsCutToFit(t *testing.T) {
	r := newRig(schedule.StrictOrder)
	r.add(2)
	check.Equal(t, "by the backend", r.answer(wire.TooLarge, wire.TooLarge, ok, ok, ok), "1 1[0:2] 1[0:1] 1[1:2] 1[2:4]")
	r.room.MaxBytes = 300
	check.Equal(t, "by the pace", r.answer(ok, ok), "2[0:2] 2[2:4]")
}

func TestWhoMayPassABatchThatFailed(t *testing.T) {
	for order, want := range map[schedule.Order]string{
		schedule.AnyOrder: "1 2 3 1", schedule.OldestFirst: "1 2 1 3", schedule.StrictOrder: "1 1 2 3",
	} {
		r := newRig(order)
		r.add(2)
		r.now = r.now.Add(time.Minute)
		r.add(1)
		r.now = r.now.Add(time.Minute)
		check.Equal(t, "requests", r.answer(notNow, ok, ok, ok), want)
	}
}

func TestProbesKeepTheOrderOfLogsAndMetrics(t *testing.T) {
	for order, want := range map[schedule.Order]string{
		schedule.AnyOrder: "1 2 3 1", schedule.OldestFirst: "1 1 1 1", schedule.StrictOrder: "1 1 1 1",
	} {
		r := newRig(order)
		r.room.Probe = true
		r.add(3)
		check.Equal(t, "probes", r.answer(unclear, unclear, unclear, unclear), want)
	}
}

func TestAControlRequestShowsWhoIsAtFault(t *testing.T) {
	r := newRig(schedule.StrictOrder)
	r.room.Probe = true
	r.add(3)
	began := r.now
	for !r.complete(r.start(), unclear) {
		if r.now.Sub(began) > 10*time.Second {
			t.Fatal("no control request was planned")
		}
	}
	check.Equal(t, "in an outage", r.answer(unclear, unclear, unclear), "2 1 3")
	check.Equal(t, "when the backend is back", r.answer(unclear, ok), "1 2")
	r.room.Probe = false
	check.Equal(t, "then", r.answer(unclear, ok, unclear, unclear, unclear, unclear, unclear, unclear), "1 3 1 1 1 1 1 1")
	check.Equal(t, "it is kept, since good data had unclear answers too", r.batches[0].State(), schedule.Waiting)
	for range 4 {
		r.add(1)
		r.answer(ok, unclear)
	}
	check.Equal(t, "until it has failed between successes", r.batches[0].State(), schedule.Rejected)
}

func TestAControlRequestSkipsNoBatchForASharedFailure(t *testing.T) {
	r := newRig(schedule.StrictOrder)
	r.room.MergeBytes = 1200
	r.add(100)
	check.Equal(t, "the shared request", r.answer(unclear), "1+2+3")
	r.room.Probe, r.room.MergeBytes, r.now = true, 0, r.now.Add(time.Minute)
	check.Equal(t, "a probe and its control", r.answer(unclear, ok), "1 2")
}

func TestALoneSuspectIsRejectedOnlyAfterOtherDataWasAccepted(t *testing.T) {
	failures := []wire.Verdict{unclear, unclear, unclear, unclear, unclear, unclear, unclear, unclear}
	r := newRig(schedule.AnyOrder)
	r.add(1)
	r.answer(failures...)
	check.Equal(t, "with nothing to compare", r.states(), []schedule.State{schedule.Waiting})
	r.add(1)
	check.Equal(t, "requests", r.answer(append([]wire.Verdict{ok}, failures...)...), "2 1 1 1 1 1 1 1 none")
	check.Equal(t, "states", r.states(), []schedule.State{schedule.Rejected, schedule.Delivered})
}

func TestFreshTracesTakeTurnsWithTheBacklog(t *testing.T) {
	for order, want := range map[schedule.Order]string{schedule.AnyOrder: "8 1 2 7 3 6", schedule.OldestFirst: "1 2 3 4 5 6"} {
		r := newRig(order)
		r.add(5)
		r.Outage(r.now)
		r.now = r.now.Add(time.Second)
		r.add(3)
		check.Equal(t, "requests", r.answer(ok, ok, ok, ok, ok, ok), want)
	}
}

func TestItemsAreResentOnlyAfterALostAnswer(t *testing.T) {
	r := newRig(schedule.AnyOrder)
	r.add(1)
	var resent []int
	for _, result := range []wire.Result{wire.NoAnswer(errors.New("refused"), false), wire.NoAnswer(errors.New("reset"), true), wire.Unsent(notNow, errors.New("no token")), {}} {
		outcomes, _ := r.Complete(r.start(), &result, r.now)
		resent = append(resent, outcomes[0].Resent)
	}
	check.Equal(t, "resent", resent, []int{0, 0, 0, 4})
}

func TestBatchesFromTheDiskTakeTheirPlaceAndAreWaitedFor(t *testing.T) {
	r, horizon := newRig(schedule.StrictOrder), uint64(2)
	r.Scheduler = schedule.New(schedule.Config{Policy: resilience.Forever(), Order: schedule.StrictOrder}, func() uint64 { return horizon })
	add := func(id uint64, settled int) *schedule.Batch {
		b := &schedule.Batch{ID: id, Items: 4, Size: 400}
		r.Add(b, settled)
		return b
	}
	add(1, 0)
	r.Withdraw(add(4, 0))
	add(6, 0)
	check.Equal(t, "requests", r.answer(wire.Accepted, wire.Accepted), "1 none")
	check.Equal(t, "waits for the disk", r.HoldsUpTo(2), true)

	for _, id := range []uint64{3, 5, 4} {
		add(id, 0)
	}
	add(2, 3)
	horizon = math.MaxUint64
	check.Equal(t, "requests", r.answer(slices.Repeat([]wire.Verdict{wire.Accepted}, 5)...), "2[3:4] 3 4 5 6")
}
