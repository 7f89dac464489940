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

// bytesInFlight bounds the batches that a transfer holds in memory, unless one is larger.
const bytesInFlight = 16 << 20

// A transfer sends one queue.
type transfer struct {
	queue    queue
	settings *config.Settings
	patience time.Duration
	out      *output
	// damaged says that some of the queue cannot be read.
	damaged bool

	delivered atomic.Int64
	// left is the number of items in the queue when the transfer has ended.
	left int64
}

// restrictMarks limits the transfer to the marks that the queue has now. It refuses to mix
// several unless asked to, since they may be different customers' backends.
func (t *transfer) restrictMarks(summaries []*summary) error {
	var found marks
	for _, s := range summaries {
		if s.Mark != "" {
			found = append(found, s.Mark)
		}
	}
	if len(t.queue.marks) > 0 {
		return nil
	}
	if len(found) > 1 {
		return cli.Usagef("%s holds data for %d different endpoints or sets of headers; choose among %s with --mark, or send them together with --mark all",
			t.queue.path(), len(found), strings.Join(found, ", "))
	}
	t.queue.marks = append(marks{""}, found...) // "" is format 1's mark; an empty list would mean all
	return nil
}

func (t *transfer) run(ctx context.Context) {
	if ctx.Err() == nil {
		if err := t.claimAndSend(ctx); err != nil {
			t.out.fail(t.describe(err))
		}
	}
	// What is left is counted on disk, whatever became of the requests.
	t.left = totalItems(summarize(context.WithoutCancel(ctx), t.queue, func(error) {}))
}

func (t *transfer) claimAndSend(ctx context.Context) (err error) {
	claim, err := spool.NewClaim(t.queue.path())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Close()) }()
	s, err := newSender(ctx, *t.settings, t.queue.tenant, t.patience, func(err error) { t.out.note(t.describe(err) + "; retrying") })
	if err != nil {
		return err
	}
	t.sendAll(s, claim)
	return s.close()
}

func (t *transfer) sendAll(s *sender, claim *spool.Claim) {
	var codec spool.Codec
	var sending sync.WaitGroup
	defer sending.Wait()
	// No batch counts for less than its share, which bounds their number too. Metrics
	// have a concurrency of one, and so arrive in order.
	room, share := semaphore.NewWeighted(bytesInFlight), bytesInFlight/t.settings.Primary.Backend.Concurrency
	for e := range t.queue.chosen(s.ctx, claim.Walk(), t.problem) {
		weight := int64(min(max(e.Size, share), bytesInFlight))
		if room.Acquire(s.ctx, weight) != nil {
			return
		}
		data, err := t.queue.request(e, &codec)
		if err != nil {
			t.problem(err)
			room.Release(weight)
			continue
		}
		sending.Go(func() {
			defer room.Release(weight)
			arrived, err := s.deliver(encode.Payload{Data: data, Items: itemsOf(e)})
			claim.Finish(e, arrived)
			t.delivered.Add(int64(arrived.Items()))
			switch {
			case err == nil:
			case errors.Is(err, ledger.ErrRejected) || s.ctx.Err() == nil:
				t.problem(fmt.Errorf("%d of a batch of %d stay in the spool: %w", itemsOf(e)-arrived.Items(), itemsOf(e), err))
			default:
				return
			}
			t.out.advance(itemsOf(e))
		})
	}
}

func (t *transfer) problem(err error) {
	if errors.Is(err, spool.ErrLocked) {
		err = errors.New("a running program holds some of the data, which is left to it")
	}
	t.out.problem(errors.New(t.describe(err)))
}

func (t *transfer) describe(err error) string {
	return t.queue.String() + ": " + target.Safe(&t.settings.Primary, strings.TrimPrefix(err.Error(), "holdfast: "))
}
