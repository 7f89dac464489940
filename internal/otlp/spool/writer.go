package spool

import (
	"errors"
	"math"
	"sync"
)

// maxRecords bounds the memory that reading a segment's records takes.
const maxRecords = 2048

// A writer appends records to one segment after another. It is safe for
// concurrent use.
type writer struct {
	dir *directory
	// segmentBytes is the size that only a segment of one record may pass.
	segmentBytes int64
	// sealed is called for each segment that will not be appended to again.
	sealed func(*Segment)

	mu      sync.Mutex
	active  *Segment // nil if the next record begins a segment
	size    int64
	summary Summary
	closed  bool
}

func (w *writer) append(b Batch, labels Labels, compressed []byte) (*Record, error) {
	const largest = math.MaxInt32 - 1<<20 // leaves room for the header and labels
	if b.Size > largest || len(compressed) > largest {
		return nil, errors.New("a record holds less than 2 GiB")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errClosed
	}
	if w.active != nil {
		if w.fits(b, compressed) && w.active.beginAppend() {
			// After a failure a new file may do: this one may have been deleted,
			// or be as large as the system allows.
			if r, err := w.write(b, labels, compressed); err == nil {
				return r, nil
			}
		}
		w.seal()
	}
	w.active = &Segment{dir: w.dir, base: newName(b.ID, w.dir.identity.Mark, segmentSuffix), active: true, appending: true}
	w.size, w.summary = 0, Summary{}
	r, err := w.write(b, w.dir.identity.Terms.addTo(labels), compressed)
	if err != nil {
		w.active = nil
	}
	return r, err
}

func (w *writer) fits(b Batch, compressed []byte) bool {
	return w.space()+Space(len(compressed)) <= w.segmentBytes && w.summary.Batches < maxRecords && b.Items <= math.MaxInt32-w.summary.Items
}

// write adds a record to the active segment, and ends the append that was begun.
func (w *writer) write(b Batch, labels Labels, compressed []byte) (*Record, error) {
	s := w.active
	h, encoded := encodeRecord(s.salt(), b, w.summary.Items, labels, compressed)
	if err := w.dir.write(s.path(), encoded, w.size); err != nil {
		s.endAppend(0)
		return nil, err
	}
	s.endAppend(b.Items)
	offset := w.size
	w.size += int64(len(encoded))
	w.summary.Add(b)
	return &Record{Segment: s, header: h, offset: offset, SegmentSpace: w.space()}, nil
}

// space returns what the active segment will take with its seal and progress.
func (w *writer) space() int64 { return w.size + sealSize + int64(w.summary.Batches)*progressSize }

// seal ends the active segment, and writes its seal unless it is being removed.
func (w *writer) seal() {
	s := w.active
	w.active = nil
	if s.beginAppend() {
		_ = w.dir.write(s.path(), encodeSeal(s.salt(), w.summary), w.size) // or the next start does
		s.endAppend(0)
		w.sealed(s)
	}
	s.deactivate()
}

func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.active != nil {
		w.seal()
	}
}
