// Package gap adds up losses, and makes of them the spans or log records that
// tell a backend what it is missing. It has no clock and no lock, and sends
// nothing itself.
package gap

import (
	"bytes"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/resilience"
)

const (
	// maxResource keeps a note small. A larger resource is not used.
	maxResource = 64 << 10
	// maxResources bounds those of restored gaps. Further ones count as this run's.
	maxResources = 4
)

// waits is how long losses are added up before they are told, and then the wait
// after each failure to tell them.
var waits = resilience.Forever().Base(10 * time.Second).Cap(time.Minute)

// FlushWait returns how long a flush waits for a report to a backend of that
// latency. It is short, since no data depends on it.
func FlushWait(latency time.Duration) time.Duration { return max(time.Second, 4*latency) }

// gaps are losses by the resource of the run that had them, which is "" for this run.
// Their times are when the items were taken.
type gaps map[string]ledger.Losses

func (gs *gaps) add(resource string, losses ledger.Losses) {
	if *gs == nil {
		*gs = gaps{}
	}
	if _, known := (*gs)[resource]; !known && len(*gs) > maxResources {
		resource = ""
	}
	sum := (*gs)[resource]
	sum.AddAll(losses)
	(*gs)[resource] = sum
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

// Add counts a loss, whose times are when the items were taken.
func (t *Tally) Add(loss ledger.Total, now time.Time) { t.add("", loss, now) }

func (t *Tally) add(resource string, loss ledger.Total, now time.Time) {
	if len(t.waiting) == 0 {
		t.due = now.Add(waits.Delay(1))
	}
	t.waiting.add(resource, ledger.Losses{loss})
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
	for resource, losses := range t.waiting {
		if resource == string(t.resource) { // a restart of the same program
			resource = ""
		}
		t.sending.add(resource, losses)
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
	var all gaps
	for _, some := range []gaps{t.sending, t.waiting} {
		for resource, losses := range some {
			all.add(resource, losses)
		}
	}
	return Report{t.resource, all}
}
