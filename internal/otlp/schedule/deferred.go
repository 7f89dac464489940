package schedule

import (
	"cmp"
	"container/list"
	"math"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A deferral is items of one batch that the backend refused while it took other data.
type deferral struct {
	Part
	// sampled says that they were refused one by one, and are tried so. Others were refused
	// together, because they may not be divided or their batch has had all of its experiments.
	sampled bool
	// at is when they were deferred, and tries counts their requests since then.
	at    time.Time
	tries int

	// strikes counts the refusals that each came after more of the program's data was
	// accepted. They all had the same verdict, and the first came at since.
	strikes int
	verdict wire.Verdict
	since   time.Time
	// accepted is what deferrals.accepted was at the latest strike.
	accepted uint64
}

// next returns the items to try. A single item is cheap and cannot be too large. It is the first,
// for the sake of order, and another after each strike, in case some are good after all.
func (d *deferral) next() Range {
	if !d.sampled {
		return d.Range
	}
	_, share := math.Modf(float64(d.strikes) * math.Phi)
	at := d.Lo + int(share*float64(d.Items()))
	return Range{Lo: at, Hi: at + 1}
}

// deferrals holds the deferred data, oldest first, and says when to try which. All of it
// shares one request at a time.
type deferrals struct {
	list.List
	// changed is Queue.Changed.
	changed    func(*Batch)
	unreadable func(*Batch) bool
	items      int64
	// cause is the latest refusal, and firm says that the latest to have data deferred was.
	cause error
	firm  bool
	// accepted counts the requests of the program's data that were accepted, and acceptedBy
	// stands for the destination of the latest.
	accepted   uint64
	acceptedBy *backend.Evidence

	// lifted says that deferred data has passed since any was last deferred.
	lifted bool
	// newestUnsampled is the highest ID of a batch whose items were deferred together. Up to it, a
	// batch that is withdrawn and added again may have good items that no sample would show.
	newestUnsampled uint64

	// The row is what has been deferred since any of the program's data was last accepted, and
	// may be good data at a backend that refuses it all for now. inARow is its length.
	inARow   int
	rowFirst *list.Element
	// lineResumes has the line follow the curve while the row grows by retryable refusals.
	lineResumes time.Time
	// owed, if not nil, is to be tried out of its turn, before the next request from the line.
	owed *list.Element

	// turn is the element to try next, or nil for the front. trying is the one in flight, or
	// nil if it has been dropped meanwhile.
	turn, trying *list.Element
	// holding says that the try in flight was owed, so that the line waits for it.
	inFlight, holding bool
	// step is the place on the curve, which gives notBefore.
	step      int
	notBefore time.Time
	// eager allows a try whenever the line has nothing to send, and forFlush is how many
	// tries a flush waits for.
	eager    bool
	forFlush int
	// ordered says that deferred data should go before younger data if the refusals end.
	ordered bool
	// split is Config.Split.
	split bool
}

// unsearched reports whether the items of d are still to be halved.
func (ds *deferrals) unsearched(d *deferral) bool { return ds.split && !d.sampled && !d.Batch.delta }

func deferralAt(e *list.Element) *deferral { return e.Value.(*deferral) }

// add takes items that have left the line.
func (ds *deferrals) add(d *deferral) *list.Element {
	before := ds.Back()
	for before != nil && deferralAt(before).Batch.ID > d.Batch.ID {
		before = before.Prev()
	}
	var e *list.Element
	if before == nil {
		e = ds.PushFront(d)
	} else {
		e = ds.InsertAfter(d, before)
	}
	d.accepted, d.Batch.deferred = ds.accepted, append(d.Batch.deferred, e)
	if ds.items += int64(d.Items()); !d.sampled {
		ds.newestUnsampled = max(ds.newestUnsampled, d.Batch.ID)
	}
	return e
}

// rowBegan returns when the row's first was deferred, or zero.
func (ds *deferrals) rowBegan() time.Time {
	if ds.rowFirst == nil {
		return time.Time{}
	}
	return deferralAt(ds.rowFirst).at
}

func (ds *deferrals) remove(e *list.Element) {
	d := deferralAt(e)
	for _, mark := range []**list.Element{&ds.rowFirst, &ds.turn, &ds.owed} {
		if *mark == e {
			*mark = e.Next()
		}
	}
	if ds.trying == e {
		ds.trying = nil
	}
	ds.Remove(e)
	d.Batch.deferred = slices.DeleteFunc(d.Batch.deferred, func(other *list.Element) bool { return other == e })
	if ds.items -= int64(d.Items()); ds.Len() == 0 {
		ds.step, ds.eager, ds.forFlush = 0, false, 0
	}
}

// oweTry has the row's first tried before the next request from the line.
func (ds *deferrals) oweTry() {
	if ds.ordered && ds.rowFirst != nil {
		ds.owed = ds.rowFirst
	}
}

// dataAccepted notes that some of the program's data was accepted, which ends the row. The
// refusals may be over, so its first is due at once.
func (ds *deferrals) dataAccepted(by *backend.Evidence) {
	ds.accepted, ds.acceptedBy = ds.accepted+1, by
	if ds.rowFirst != nil {
		ds.owed = ds.rowFirst
	}
	ds.inARow, ds.rowFirst, ds.lineResumes = 0, nil, time.Time{}
}

// owedNow reports whether the owed try is due. lineReady says that the line has something to send.
func (ds *deferrals) owedNow(lineReady bool) bool {
	return ds.owed != nil && (lineReady || ds.rowFirst == nil)
}

// due reports whether to try now, or else when. retry says that the line has failed, or would
// test a failing backend. A try beside each such request could use up a rate limit.
func (ds *deferrals) due(lineReady, retry bool, now time.Time) (ok bool, at time.Time) {
	owed := ds.owedNow(lineReady)
	if ds.Len() == 0 || ds.inFlight || retry && ds.forFlush == 0 && !owed {
		return false, time.Time{}
	}
	if b := deferralAt(ds.next(owed)).Batch; b.sending || ds.unreadable(b) {
		return false, time.Time{}
	}
	return owed || !now.Before(ds.notBefore) || ds.forFlush > 0 || !lineReady && ds.eager, ds.notBefore
}

func (ds *deferrals) next(owed bool) *list.Element {
	if owed {
		return ds.owed
	}
	return cmp.Or(ds.turn, ds.Front())
}

// start begins a try.
func (ds *deferrals) start(lineReady bool) *deferral {
	ds.holding = ds.owedNow(lineReady)
	if ds.trying, ds.inFlight = ds.next(ds.holding), true; ds.holding {
		ds.owed = nil
		return deferralAt(ds.trying)
	}
	ds.turn = ds.trying.Next()
	// The rest of the row must not go before its first, unless good items are still to be found in it.
	if ds.ordered && ds.trying == ds.rowFirst && ds.forFlush == 0 && ds.turn != nil && !ds.unsearched(deferralAt(ds.turn)) {
		ds.turn = nil
	}
	ds.forFlush = max(ds.forFlush-1, 0)
	return deferralAt(ds.trying)
}
