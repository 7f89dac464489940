package schedule

import "github.com/holdfast/holdfast/internal/otlp/wire"

const (
	// If this many items are refused alone, from the first to the last, all of them are
	// taken to be at fault.
	leastSamples = 3
	// maxExperiments bounds the requests that are spent on finding a fault in one batch.
	maxExperiments = 64
)

// An examination looks for the fault in one batch, with one request at a time. It first
// tries single items, until one passes, and then halves what was refused. The zero value
// is none.
type examination struct {
	batch *Batch
	// scope is the items that the samples stand for, and refused those among them that
	// were refused together, if any were.
	scope, refused Range
	// samples are the items still to be tried alone, by their place in scope.
	samples []int
	// overload says that the latest refusal may have been for overload.
	overload bool
	// passedOver says that another batch has been a probe in its place, to no avail.
	passedOver bool
}

// evenly returns n places among that many items, from the first to the last.
func evenly(items, n int) (places []int) {
	for i := range n {
		places = append(places, (items-1)*i/(n-1))
	}
	return places
}

// frontFirst returns places that are close together at the front, for metrics. A point that
// passes can make those before it too late: Prometheus advances the resource's target_info
// series to its time, and the SDK reads each metric a moment after the one before.
func frontFirst(items int) []int {
	places := []int{0}
	for at := 1; at < items-1; at *= 4 {
		places = append(places, at)
	}
	return append(places, items-1)
}

// begin starts on the items that b has next in line.
func (e *examination) begin(b *Batch, samples []int) {
	*e = examination{batch: b, scope: b.inLine[0], samples: samples}
	if b.suspect() {
		e.refused, e.overload, b.run.suspect = b.run.items, b.run.verdict == wire.NotNow, false
	}
}

func (e *examination) sampling() bool { return len(e.samples) > 0 }

func (e *examination) lastSample() bool { return len(e.samples) == 1 }

// next returns the items to try.
func (e *examination) next() Range {
	if !e.sampling() {
		return e.batch.next()
	}
	at := e.scope.Lo + e.samples[0]
	return Range{Lo: at, Hi: at + 1}
}

// sampleRefused goes on to the next sample. This one will be tried again alone.
func (e *examination) sampleRefused(item Range) {
	e.batch.cut(item.Lo)
	e.batch.cut(item.Hi)
	e.samples = e.samples[1:]
}

// halve divides items that were refused. It returns false if that would take more
// requests than remain.
func (e *examination) halve(items Range) bool {
	b := e.batch
	pieces := 2
	for _, at := range b.cuts {
		if items.Hi <= at && at < e.refused.Hi {
			pieces++
		}
	}
	if b.experiments+pieces > maxExperiments {
		return false
	}
	b.cut((items.Lo + items.Hi) / 2)
	return true
}

// settled follows the removal of items from the batch's line. It ends the sampling, or
// the whole examination if none of the refused items is left.
func (e *examination) settled() {
	b := e.batch
	if len(b.inLine) == 0 || b.inLine[0].Lo >= e.refused.Hi {
		*e = examination{}
	} else if e.sampling() {
		e.samples = nil
		b.cut((b.inLine[0].Lo + e.refused.Hi) / 2)
		b.cut(e.refused.Hi)
	}
}
