// Package gap adds up losses, and makes of them the spans or log records that
// tell a backend what it is missing. It has no clock and no lock, and sends
// nothing itself.
package gap

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
)

const (
	// maxReasons bounds the gaps. Further reasons are added up as otherReason.
	maxReasons  = 16
	otherReason = "other"
	// maxResource keeps a note small. A larger resource is not used.
	maxResource = 64 << 10
	// maxResources does the same for those of all restored gaps together.
	maxResources = 4 * maxResource
)

// waits is how long losses are added up before they are told, and then the wait
// after each failure to tell them.
var waits = resilience.Forever().Base(10 * time.Second).Cap(time.Minute)

// RequestBytes is about the size of a report's request.
const RequestBytes = 1 << 10

// FlushWait returns how long a flush waits for a report to a backend of that
// latency. It is short, since no data depends on it.
func FlushWait(latency time.Duration) time.Duration { return max(time.Second, 4*latency) }

// A gap is all that was lost for one reason.
type gap struct {
	rejected bool
	reason   string
	// cause is the latest. It may be the application's error, whose methods must
	// not be called under a lock.
	cause    error
	items    int64
	from, to time.Time
	// resource is that of the run which had the loss. It is empty for this one.
	resource string
}

type gaps []gap

func (gs gaps) with(g gap) gaps {
	find := func() int {
		return slices.IndexFunc(gs, func(o gap) bool { return o.rejected == g.rejected && o.reason == g.reason && o.resource == g.resource })
	}
	if find() < 0 && (len(gs) >= maxReasons || gs.resourceBytes()+len(g.resource) > maxResources) {
		g.reason, g.resource = otherReason, ""
	}
	i := find()
	if i < 0 {
		return append(gs, g)
	}
	sum := &gs[i]
	sum.items, sum.cause = sum.items+g.items, g.cause
	if g.from.Before(sum.from) {
		sum.from = g.from
	}
	if g.to.After(sum.to) {
		sum.to = g.to
	}
	return gs
}

func (gs gaps) resourceBytes() (n int) {
	for _, g := range gs {
		n += len(g.resource)
	}
	return n
}

// A Tally holds the gaps that the backend has not been told of. The zero value
// is empty.
type Tally struct {
	waiting, sending gaps
	due              time.Time
	failures         int

	// resource is the program's, as its data shows it. Until the program has
	// exported anything, it is that of data from before.
	resource    []byte
	seen, mixed bool
}

// Add counts a loss of items that were taken between two times.
func (t *Tally) Add(loss ledger.Loss, from, to, now time.Time) {
	t.add(gap{errors.Is(loss.Kind, ledger.ErrRejected), record.ErrorType(loss.Cause), loss.Cause, int64(loss.Items), from, to, ""}, now)
}

func (t *Tally) add(g gap, now time.Time) {
	if len(t.waiting) == 0 {
		t.due = now.Add(waits.Delay(1))
	}
	t.waiting = t.waiting.with(g)
}

// SeeResource notes the resource of a new batch. An exporter that carries the
// data of several programs blames none of them, and uses the SDK's default.
func (t *Tally) SeeResource(resource []byte) {
	switch {
	case !t.seen:
		t.resource, t.seen = nil, true
		t.setResource(resource)
	case !t.mixed && !bytes.Equal(resource, t.resource):
		t.resource, t.mixed = nil, true
	}
}

// LacksResource reports whether SeeOldResource would be of use.
func (t *Tally) LacksResource() bool { return !t.seen && t.resource == nil }

// SeeOldResource notes the resource of data that may come from an earlier run.
func (t *Tally) SeeOldResource(resource []byte) {
	if t.LacksResource() {
		t.setResource(resource)
	}
}

func (t *Tally) setResource(resource []byte) {
	if 0 < len(resource) && len(resource) <= maxResource {
		t.resource = bytes.Clone(resource)
	}
}

// Due returns when to call Begin. It is zero if there is nothing to tell, or a
// report is being sent.
func (t *Tally) Due() time.Time {
	if len(t.waiting) == 0 || len(t.sending) > 0 {
		return time.Time{}
	}
	return t.due
}

// Begin returns a report of the gaps so far. Call Told or Failed after it.
func (t *Tally) Begin() Report {
	t.sending = nil
	for _, g := range t.waiting {
		if g.resource == string(t.resource) { // a restart of the same program
			g.resource = ""
		}
		t.sending = t.sending.with(g)
	}
	t.waiting = nil
	return Report{t.resource, t.sending}
}

// Told forgets the gaps that were being sent. That goes for gaps that the
// backend refused too, whose loss is no new gap.
func (t *Tally) Told() { t.sending, t.failures = nil, 0 }

// Failed keeps the gaps that were being sent for a later report.
func (t *Tally) Failed(now time.Time) {
	t.waiting, t.sending = t.Untold().gaps, nil
	t.failures++
	t.due = now.Add(waits.Delay(t.failures))
}

// Untold returns a report of every gap, those being sent included.
func (t *Tally) Untold() Report {
	all := slices.Clone(t.sending)
	for _, g := range t.waiting {
		all = all.with(g)
	}
	return Report{t.resource, all}
}
