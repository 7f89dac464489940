package spoolcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// bytesInFlight bounds the batches that a job holds in memory, unless one is larger.
const bytesInFlight = 16 << 20

// A job sends one queue.
type job struct {
	queue    queue
	settings *config.Settings
	patience time.Duration
	out      *output
	// damaged says that some of the queue cannot be read.
	damaged bool

	delivered atomic.Int64
	// left is the number of items in the queue when the job has ended.
	left int64
}

// pinMarks limits the job to the marks that the queue has now. It refuses to mix
// several unasked, since they may be different customers' backends.
func (j *job) pinMarks(tallies []*tally) error {
	var found marks
	for _, t := range tallies {
		if t.Mark != "" {
			found = append(found, t.Mark)
		}
	}
	if len(j.queue.marks) > 0 {
		return nil
	}
	if len(found) > 1 {
		return cli.Usagef("%s holds data for %d different endpoints or sets of headers; choose among %s with --mark, or send them together with --mark all",
			j.queue.path(), len(found), strings.Join(found, ", "))
	}
	j.queue.marks = append(marks{""}, found...) // format 1's keeps the list from meaning all
	return nil
}

func (j *job) run(ctx context.Context) {
	if ctx.Err() == nil {
		if err := j.claimAndSend(ctx); err != nil {
			j.out.fail(j.describe(err))
		}
	}
	// The disk has the last word on what is left, whatever became of the requests.
	j.left = totalItems(count(context.WithoutCancel(ctx), j.queue, func(error) {}))
}

func (j *job) claimAndSend(ctx context.Context) (err error) {
	claim, err := spool.NewClaim(j.queue.path())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Close()) }()
	c, err := newCourier(ctx, *j.settings, j.queue.tenant, j.patience, func(err error) { j.out.note(j.describe(err) + "; retrying") })
	if err != nil {
		return err
	}
	j.sendAll(c, claim)
	return c.close()
}

func (j *job) sendAll(c *courier, claim *spool.Claim) {
	var codec spool.Codec
	var sending sync.WaitGroup
	defer sending.Wait()
	// No batch counts for less than its share, which bounds their number too. Metrics
	// have a concurrency of one, and so arrive in order.
	room, share := semaphore.NewWeighted(bytesInFlight), bytesInFlight/j.settings.Primary.Backend.Concurrency
	for e := range j.queue.chosen(c.ctx, claim.Walk(), j.problem) {
		weight := int64(min(max(e.Size, share), bytesInFlight))
		if room.Acquire(c.ctx, weight) != nil {
			return
		}
		data, err := j.queue.request(e, &codec)
		if err != nil {
			j.problem(err)
			room.Release(weight)
			continue
		}
		sending.Go(func() {
			defer room.Release(weight)
			switch err := c.deliver(encode.Payload{Data: data, Items: itemsOf(e)}); {
			case err == nil:
				claim.Finish(e)
				j.delivered.Add(int64(itemsOf(e)))
			case errors.Is(err, ledger.ErrRejected) || c.ctx.Err() == nil:
				j.problem(fmt.Errorf("a batch of %d stays in the spool: %w", itemsOf(e), err))
			default:
				return
			}
			j.out.advance(itemsOf(e))
		})
	}
}

func (j *job) problem(err error) {
	if errors.Is(err, spool.ErrLocked) {
		err = errors.New("a running program holds some of the data, which is left to it")
	}
	j.out.problem(errors.New(j.describe(err)))
}

func (j *job) describe(err error) string {
	return j.queue.String() + ": " + target.Safe(&j.settings.Primary, strings.TrimPrefix(err.Error(), "holdfast: "))
}
