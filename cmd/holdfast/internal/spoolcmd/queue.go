package spoolcmd

import (
	"context"
	"iter"

	"github.com/holdfast/holdfast/internal/otlp/encode"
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

// chosen yields the entries of a walk that have one of the queue's marks, until ctx
// ends. The walk's errors go to problem.
func (q queue) chosen(ctx context.Context, walk iter.Seq2[*spool.Entry, error], problem func(error)) iter.Seq[*spool.Entry] {
	return func(yield func(*spool.Entry) bool) {
		for e, err := range walk {
			switch {
			case ctx.Err() != nil:
				return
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
