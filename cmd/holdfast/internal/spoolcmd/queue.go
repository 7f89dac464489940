package spoolcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A queue is one signal's waiting or rejected data, of one tenant.
type queue struct {
	// dir is the signal's directory.
	dir      string
	signal   *encode.Signal
	tenant   tenant
	rejected bool
	marks    marks
}

func (q queue) path() string {
	if q.rejected {
		return spool.RejectedPath(q.dir)
	}
	return q.dir
}

func (q queue) String() string {
	if len(q.tenant) > 0 {
		return q.signal.Name + " of " + q.tenant.String()
	}
	return q.signal.Name
}

// walk yields what is in the queue's files, and what ended processes have left for it in
// their journals.
func (q queue) walk() iter.Seq2[*spool.Entry, error] {
	return func(yield func(*spool.Entry, error) bool) {
		for e, err := range spool.Walk(q.path()) {
			if !yield(e, err) {
				return
			}
		}
		if !q.hasJournals() {
			return
		}
		for r, err := range journal.Ended(q.dir) {
			if err != nil && !yield(nil, err) || err == nil && !q.walkRemains(r, yield) {
				return
			}
		}
	}
}

func (q queue) walkRemains(r *journal.Remains, yield func(*spool.Entry, error) bool) (more bool) {
	for _, d := range r.Deposits {
		if d.Signal != q.signal {
			continue
		}
		for e, err := range d.Walk() {
			if err != nil {
				err = fmt.Errorf("%s: in a journal, %w", q, err)
			}
			if !yield(e, err) {
				return false
			}
		}
	}
	return true
}

func (q queue) hasJournals() bool { return !q.rejected && q.signal != encode.Metrics }

// recoverJournals moves what ended processes have left in their journals into the spool.
func (q queue) recoverJournals(problem func(error)) {
	if !q.hasJournals() {
		return
	}
	for _, err := range journal.Recover(q.dir, nil) {
		if err != nil {
			problem(err)
		}
	}
}

// chosen yields the entries of a walk that have one of the queue's marks, until ctx
// ends. The walk's errors go to problem.
func (q queue) chosen(ctx context.Context, walk iter.Seq2[*spool.Entry, error], problem func(error)) iter.Seq[*spool.Entry] {
	return func(yield func(*spool.Entry) bool) {
		for e, err := range walk {
			switch held, isHeld := errors.AsType[*spool.HeldError](err); {
			case ctx.Err() != nil:
				return
			case isHeld && !slices.ContainsFunc(held.Marks, q.marks.include):
			case err != nil:
				problem(err)
			case q.marks.include(e.Mark) && !yield(e):
				return
			}
		}
	}
}

// request returns the items that are left of an entry, as OTLP protobuf.
func (q queue) request(e *spool.Entry, codec *spool.Codec) ([]byte, error) {
	data, err := e.Read(codec)
	if err == nil && itemsOf(e) < e.Items {
		data = q.signal.Slice(data, e.Left.Lo, e.Left.Hi)
	}
	return data, err
}

func itemsOf(e *spool.Entry) int { return e.Left.Hi - e.Left.Lo }
