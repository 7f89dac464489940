package delivery

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/journal"
)

const (
	// journaledWait is how long a batch may be only in the journal, which is not synced.
	journaledWait = 500 * time.Millisecond
	// maxJournaledWaits bounds the goroutines that wait with such batches.
	maxJournaledWaits = 64
)

// journaled is handedOver for a batch that the journal holds too. While the backend is
// healthy, the batch waits in the background for its response, and is spooled only if that
// is late. It leaves the journal once it is finished or in the spool.
type journaled struct {
	*handedOver
	// spoolAtOnce is for users who want every batch synced.
	spoolAtOnce bool
	// waiting is used under the lock.
	waiting map[*call]struct{}
}

func (j *journaled) handOver(held *journal.Batch) (err error) {
	payload := held.Request()
	c, waits := &call{expected: true}, !j.spoolAtOnce && held.MayWait(payload.Items)
	j.monitor.update(func(now time.Time) {
		if err = j.intake.enter(c, payload, now); c.batch == nil {
			return
		}
		c.batch.entry.LeftMemory = held.Release
		if waits = waits && j.intake.prompt() && len(j.waiting) < maxJournaledWaits; waits {
			c.woken, j.waiting[c] = make(chan struct{}, 1), struct{}{}
		}
	})
	switch {
	case c.batch == nil:
		held.Release()
	case waits:
		go func() {
			_ = j.intake.wait(context.Background(), c, time.Now().Add(journaledWait)) // the batch shows how it ended
			j.spool(c)
		}()
	default:
		j.spool(c)
	}
	return err
}

// spool ends c, and first writes its batch unless that is finished.
func (j *journaled) spool(c *call) {
	err := j.spooler.spoolOrCompress(c, handOverWrite)
	j.monitor.update(func(now time.Time) {
		delete(j.waiting, c)
		j.leave(c, err, now)
	})
}

// spoolWaiting ends the waits, and returns when their batches have been spooled.
func (j *journaled) spoolWaiting() {
	var calls []*call
	j.monitor.locked(func(time.Time) {
		calls = slices.Collect(maps.Keys(j.waiting))
		for _, c := range calls {
			c.wake()
		}
	})
	j.monitor.awaitBriefly(func() bool {
		return !slices.ContainsFunc(calls, func(c *call) bool { _, waits := j.waiting[c]; return waits })
	})
}
