package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/flush"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// answeredOrQueued is the contract of the SDK's export calls. While the backend is
// healthy a call waits a little for the response, and otherwise leaves its batch queued.
type answeredOrQueued struct {
	monitor   *monitor
	intake    *intake
	spooler   *spooler
	queue     *queue
	usage     *store.Usage
	scheduler *schedule.Scheduler
	sender    *sender
	reserve   *flush.Reserve
	noun      string

	answerWait time.Duration
	// quickBelow is the use of the queue under which a full batch waits less, or zero.
	// Past it, a caller that outruns the backend is slowed down before the queue can fill.
	quickBelow int64

	// These are used under the lock.
	gather gatherClock
	// unanswered is the ID of the latest full batch whose call returned early.
	unanswered uint64
}

// A plannedWait is how a call waits for its response.
type plannedWait struct {
	until time.Time
	// quick says that it is short, because the batch is full.
	quick bool
	// earlier is the ID of a full batch whose response it waits for too, or zero.
	earlier uint64
}

func (a *answeredOrQueued) export(ctx context.Context, c *call, payload encode.Payload) (err error) {
	var plan plannedWait
	began := time.Now()
	a.monitor.update(func(now time.Time) {
		if err = a.intake.enter(c, payload, now); c.batch != nil {
			plan = a.plan(c, now)
		}
	})
	if c.batch == nil {
		return err
	}
	ctx, cancel := a.reserve.Limit(ctx)
	defer cancel()
	reason := a.intake.wait(ctx, c, plan.until)
	if reason == nil && plan.earlier > 0 {
		a.monitor.awaitUntil(ctx, plan.until, func() bool {
			return !c.batch.Finished() || !a.scheduler.HoldsUpTo(plan.earlier) || a.intake.failing()
		})
	}
	err = a.spooler.spoolOrCompress(c, writePatience(began))
	a.monitor.update(func(now time.Time) {
		a.gather.returned(now)
		a.intake.leave(c, func(b *batch) {
			if plan.quick {
				a.unanswered = max(a.unanswered, b.ID)
			} else if errors.Is(reason, errNoAnswer) {
				a.scheduler.FallBehind()
			}
			a.queue.keepOrDrop(b, now)
		})
		if c.batch.Finished() {
			err = nil
		} else if c.refusal != nil {
			err = errors.Join(err, fmt.Errorf("%d %s %w: %w", c.batch.Items, a.noun, ErrQueued, c.refusal))
		}
	})
	return err
}

// plan decides whether c waits for its response, and how long.
func (a *answeredOrQueued) plan(c *call, now time.Time) (plan plannedWait) {
	if since := a.sender.waitingSince(); a.unanswered > 0 && !since.IsZero() && now.Sub(since) >= a.answerWait {
		a.scheduler.FallBehind() // as if the call of a full batch had waited in vain
	}
	if !a.intake.prompt() {
		return plan
	}
	c.await()
	wait, full := a.gather.wait(c.batch.Items, now)
	if memory, disk := a.usage.Used(); full && memory+disk < a.quickBelow {
		return plannedWait{until: now.Add(wait), quick: true}
	}
	// A flush is over only when the full batches before it are answered too.
	plan, a.unanswered = plannedWait{until: now.Add(a.answerWait), earlier: a.unanswered}, 0
	return plan
}
