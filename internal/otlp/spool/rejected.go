package spool

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/holdfast/holdfast/internal/setting"
)

// ReasonLabel holds the backend's words in the record of a rejected batch.
const ReasonLabel = "reason"

// rejects is the directory of rejected batches. Every process that uses the
// spool writes its own segments there, and none reads them. It is for one
// goroutine at a time.
type rejects struct {
	dir    *directory
	writer *writer
	tally  *Tally
	limit  int64
	// room is what may be written before the directory is measured again.
	room int64
}

func newRejects(spool *directory, limit int64, tally *Tally) *rejects {
	dir := *spool
	dir.path, dir.part = filepath.Join(spool.path, rejectedDir), ""
	dir.identity.Terms = Terms{} // nobody adopts these files
	return &rejects{dir: &dir, tally: tally, limit: limit, writer: &writer{dir: &dir, segmentBytes: SegmentBytes(limit), sealed: func(*Segment) {}}}
}

func (r *rejects) add(b Batch, reason string, compressed []byte) error {
	need := Blocks(Space(len(compressed)+len(ReasonLabel)+len(reason)) + sealSize)
	if need > r.limit {
		return setting.Limit("WithRejectedBytes", "it is larger than the room for rejected data")
	}
	if err := r.dir.create(); err != nil {
		return err
	}
	if need > r.room {
		r.room = min(max(need, r.writer.segmentBytes), r.limit)
		if err := r.prune(r.limit - r.room); err != nil {
			r.room = 0
			return err
		}
	}
	r.room -= need
	record, err := r.writer.append(b, Labels{ReasonLabel: reason}, compressed)
	if err == nil && r.tally != nil {
		r.tally.wrote(record.Segment, b, reason)
	}
	return err
}

func (r *rejects) close() { r.writer.close() }

// prune deletes the oldest segments until the rest take no more than limit.
func (r *rejects) prune(limit int64) error {
	files, err := list(r.dir.path)
	for _, f := range slices.Backward(files) {
		if f.kind != segmentFile {
			continue
		}
		limit -= f.space()
		if limit < 0 {
			path := filepath.Join(r.dir.path, f.Name())
			err = errors.Join(err, ignoreGone(r.dir.remove(path)), ignoreGone(r.dir.remove(path+progressSuffix)))
		}
	}
	return err
}
