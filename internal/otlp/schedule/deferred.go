package schedule

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A deferral is items of one batch that the backend refused while it took other data.
type deferral struct {
	Part
	// whole says that the items may be tried only together, and unexamined that the
	// search for the fault among them was cut short.
	whole, unexamined bool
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

// next returns the items to try. Where it can, that is a different single item each time,
// which is cheap, cannot be too large, and shows if some of them are good after all.
func (d *deferral) next() Range {
	if d.whole || d.unexamined {
		return d.Range
	}
	const stride = 7919 // a prime, so that every item gets its turn
	at := d.Lo + (d.tries+1)*stride%d.Items()
	return Range{Lo: at, Hi: at + 1}
}

// deferrals holds the deferred data, oldest first, and says when to try which. All of it
// shares one request at a time.
type deferrals struct {
	list.List
	// changed is Queue.Changed.
	changed func(*Batch)
	items   int64
	// cause and verdict are those of the latest refusal.
	cause   error
	verdict wire.Verdict
	// accepted counts the requests of the program's data that were accepted.
	accepted uint64

	// lifted says that deferred data has passed since any was last deferred.
	lifted bool
	// tried is the verdict on a try since the line last failed, or else Accepted.
	tried wire.Verdict

	// The row is what has been deferred since any of the program's data was last accepted,
	// and may be good data at a backend that refuses it all for now. inARow is its length,
	// and oldest its first element, which was deferred at since.
	inARow int
	oldest *list.Element
	since  time.Time

	// turn is the element to try next, or nil for the front. trying is the one in flight, or
	// nil if it has been dropped meanwhile.
	turn, trying *list.Element
	inFlight     bool
	// step is the place on the curve, which gives notBefore.
	step      int
	notBefore time.Time
	// owed, if not nil, is to be tried before the next request from the line, and holding
	// says that the line waits for that try.
	owed    *list.Element
	holding bool
	// eager allows a try whenever the line has nothing to send, and forFlush is how many
	// tries a flush waits for.
	eager    bool
	forFlush int
	// ordered says that deferred data should go before younger data if the refusals end.
	ordered bool
}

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
	ds.items += int64(d.Items())
	return e
}

// countInARow adds e to the row.
func (ds *deferrals) countInARow(e *list.Element, now time.Time) {
	if ds.inARow++; ds.inARow == 1 {
		ds.oldest, ds.since = e, now
	}
}

func (ds *deferrals) remove(e *list.Element) {
	d := deferralAt(e)
	for _, mark := range []**list.Element{&ds.oldest, &ds.turn, &ds.owed} {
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

// oweTry has the first of the present row tried before the next request from the line.
func (ds *deferrals) oweTry() {
	if ds.ordered && ds.oldest != nil {
		ds.owed = ds.oldest
	}
}

// dataAccepted notes that some of the program's data was accepted, which ends the row. The
// refusals may be over, so the first of the row is due at once.
func (ds *deferrals) dataAccepted(now time.Time) {
	ds.accepted++
	if ds.oldest != nil {
		ds.owed, ds.notBefore, ds.step = ds.oldest, now, 0
	}
	ds.inARow, ds.oldest, ds.since = 0, nil, time.Time{}
}

// due reports whether to try now, or else when. lineReady says that the line has
// something to send, and probe that it would test a failing backend. Deferred data makes
// a poor probe, and beside each one it could use up a rate limit.
func (ds *deferrals) due(lineReady, probe bool, now time.Time) (ok bool, at time.Time) {
	if ds.Len() == 0 || ds.inFlight || probe && ds.forFlush == 0 && (ds.owed == nil || !lineReady) {
		return false, time.Time{}
	}
	if e, _ := ds.next(lineReady); deferralAt(e).Batch.sending {
		return false, time.Time{}
	}
	return !now.Before(ds.notBefore) || ds.forFlush > 0 || lineReady && ds.owed != nil || !lineReady && ds.eager, ds.notBefore
}

// next returns what to try, and whether that is out of its turn.
func (ds *deferrals) next(lineReady bool) (_ *list.Element, owed bool) {
	if ds.owed != nil && (lineReady || ds.oldest == nil) {
		return ds.owed, true
	}
	return cmp.Or(ds.turn, ds.Front()), false
}

// start begins a try.
func (ds *deferrals) start(lineReady bool) *deferral {
	ds.inFlight = true
	if ds.trying, ds.holding = ds.next(lineReady); ds.holding {
		ds.owed = nil
		return deferralAt(ds.trying)
	}
	ds.turn = ds.trying.Next()
	if ds.ordered && ds.trying == ds.oldest && ds.forFlush == 0 {
		ds.turn = nil // the rest of the row must not go before its first
	}
	ds.forFlush = max(ds.forFlush-1, 0)
	return deferralAt(ds.trying)
}
