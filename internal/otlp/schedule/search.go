package schedule

import "github.com/holdfast/holdfast/internal/otlp/backend"

// maxExperiments bounds the requests that are spent on finding the faults in one batch.
const maxExperiments = 64

// A search looks for the fault in one batch, with one request at a time. It tries single
// items, to see whether all are at fault. Once the first has passed, it halves what was
// refused until the pieces pass or one item is left. The zero value is none.
type search struct {
	batch *Batch
	// firm says that the refusal which it is to explain was.
	firm bool
	// end is that of the items that were last refused together. It is zero for a batch that only
	// follows others that were at fault.
	end int
	// largest is the most items that have passed together, and refused the smallest request above
	// that to be refused.
	largest int
	refused backend.Size
	// sample is the place, among the batch's next items, of the one to try alone, and previous
	// that of the sample before. halving says that the samples are over.
	sample, previous int
	halving          bool
}

// made reports whether r is one of its requests.
func (s *search) made(r *Request) bool { return r.purpose == experiment && s.batch == r.Parts[0].Batch }

// next returns the item to try, and the items that are at fault if every sample is refused.
func (s *search) next() (item, scope Range) {
	scope = s.batch.next()
	at := min(scope.Lo+s.sample, scope.Hi-1)
	return Range{Lo: at, Hi: at + 1}, scope
}

// sampleRefused goes on to the next sample. They lie close together at the front, because a
// point that passes can make those before it too late: Prometheus advances the resource's
// target_info series to its time, and the SDK reads each metric a moment after the one before.
// A batch that only follows others that were at fault has fewer: the first, middle and last.
func (s *search) sampleRefused(scope Range) {
	items := scope.Hi - scope.Lo
	next := max(4*s.sample, 1)
	if s.end == 0 {
		next = s.sample + items/2
	}
	s.previous, s.sample = s.sample, min(next, items-1)
}

// pieceRefused halves a request of several items.
func (s *search) pieceRefused(r *Request) {
	if r.Size.Items > s.largest {
		s.refused = r.Size
	}
	s.halve(r.scope)
}

// halve has items that were refused together go in two requests.
func (s *search) halve(items Range) {
	s.end, s.halving, s.batch.maxItems = items.Hi, true, (items.Hi-items.Lo+1)/2
}

// accepted follows the delivery of a request of its batch.
func (s *search) accepted(r *Request) {
	items := r.Parts[0].Range
	switch s.largest = max(s.largest, r.Size.Items); {
	case !s.made(r):
		s.stop()
	case !s.halving && s.sample > 0: // only the items up to the sample before may all be at fault
		s.sample, s.previous, s.batch.maxItems = s.previous, 0, s.previous+1
	case items.Hi >= s.end, len(s.batch.inLine) == 0:
		// No item was at fault. So the size was or, if as much had passed, nothing.
		if s.refused.Items > s.largest {
			r.evidence.Limit.Suspect(s.refused, s.firm)
		}
		s.stop()
	case !s.halving:
		s.halve(Range{Lo: items.Hi, Hi: s.end})
	}
}

// stop ends the search, if there is one.
func (s *search) stop() {
	if s.batch != nil {
		s.batch.maxItems = 0
	}
	*s = search{}
}
