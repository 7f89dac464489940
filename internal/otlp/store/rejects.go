package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// A rejection is the items of an entry, from lo up to hi, that are to be set aside.
type rejection struct {
	ref    Ref
	lo, hi int
	reason error
}

// Rejects copies rejected items to the spool's directory for them, and counts what
// is there.
type Rejects struct {
	cfg     *Config
	spool   *spool.Spool // nil if there is none
	codec   *spool.Codec
	entries *Entries
	warn    func(kind string, err error)

	waiting []rejection
	// held is the memory that waiting keeps from being freed.
	held int64
	// writing says that a task has taken some.
	writing bool

	// The items are counted on disk, since other processes add to them, and operators
	// send or delete them.
	shown    telemetry.SetAside
	countDue time.Time
}

// Add sets aside the items of e from lo up to hi, if there is a place for that. Call
// it before they are settled.
func (r *Rejects) Add(e *Entry, lo, hi int, reason error) {
	switch {
	case r.spool == nil || r.cfg.RejectedBytes <= 0 || e.exempt:
	case r.held > r.cfg.QueueBytes:
		r.warn("not set aside", fmt.Errorf("%d rejected items are not set aside, because the disk is too slow", hi-lo))
	default:
		e.rejections++
		r.held += int64(cap(e.raw)+e.compressed.held()) + overhead
		r.waiting = append(r.waiting, rejection{r.entries.Pin(e), lo, hi, reason})
	}
}

// Describe returns what is set aside, as of a few seconds ago.
func (r *Rejects) Describe() telemetry.SetAside { return r.shown }

func (r *Rejects) hasUnwritten() bool { return r.writing || len(r.waiting) > 0 }

// next returns the task that writes what waits, or else the one that counts, if that is wanted.
func (r *Rejects) next(count bool, now time.Time) (task, time.Time) {
	if t := r.nextWrite(); t != nil || !count {
		return t, time.Time{}
	}
	return r.nextCount(now)
}

func (r *Rejects) nextWrite() task {
	if len(r.waiting) == 0 {
		return nil
	}
	rejections := r.waiting
	r.waiting, r.held, r.writing = nil, 0, true
	return func() func(time.Time) {
		var failure error
		for _, j := range rejections {
			if err := r.write(j); err != nil {
				failure = err
			}
		}
		// The copy must be durable before the original is marked as finished.
		if err := cmp.Or(r.spool.Sync(context.Background()), failure); err != nil {
			r.warn("set aside", fmt.Errorf("rejected data could not be set aside: %w", err))
		}
		shown := r.cfg.Tally.Describe(r.spool.Path())
		return func(time.Time) {
			r.shown, r.writing = shown, false
			for _, j := range rejections {
				j.ref.entry.rejections--
				r.entries.Unpin(&j.ref)
			}
		}
	}
}

func (r *Rejects) write(j rejection) error {
	data, err := j.ref.Read()
	if err != nil {
		return err
	}
	b := j.ref.batch
	if j.hi-j.lo < b.Items {
		data = r.cfg.Signal.Slice(data, j.lo, j.hi)
		b.Items, b.Size = j.hi-j.lo, len(data)
	}
	return r.spool.SetAside(b, record.Message(j.reason), r.codec.Compress(data))
}

func (r *Rejects) nextCount(now time.Time) (task, time.Time) {
	if r.spool == nil || now.Before(r.countDue) {
		return nil, r.countDue
	}
	r.countDue = now.Add(scanEvery)
	return func() func(time.Time) {
		before := r.cfg.Tally.Describe(r.spool.Path())
		r.cfg.Tally.Update(r.spool.Path())
		shown := r.cfg.Tally.Describe(r.spool.Path())
		if deleted := shown.Deleted - before.Deleted; deleted > 0 {
			r.warn("rejected deleted", setting.Limit("WithRejectedBytes",
				fmt.Sprintf("%d rejected items that were set aside have been deleted, for lack of room or by hand", deleted)))
		}
		return func(time.Time) { r.shown = shown }
	}, time.Time{}
}
