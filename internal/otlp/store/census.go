package store

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
)

// A census keeps count of the items that are set aside. It looks at the disk, since
// other processes add to them and operators send or delete them.
type census struct {
	counter *spool.RejectedCounter
	// dir is the spool as its user named it, without the signal.
	dir   string
	items int64
	due   time.Time
}

func (c *census) next(now time.Time) (*Task, time.Time) {
	if now.Before(c.due) {
		return nil, c.due
	}
	c.due = now.Add(surveyEvery)
	var items int64
	return &Task{
		run:    func() { items = c.counter.Count() },
		finish: func(time.Time) { c.items = items },
	}, time.Time{}
}

func (c *census) describe() telemetry.SetAside {
	if c.items == 0 {
		return telemetry.SetAside{}
	}
	return telemetry.SetAside{Items: c.items, Dir: c.dir}
}
