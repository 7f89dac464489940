package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// crowd makes calls through a bulkhead, and counts how they end.
type crowd struct {
	bulkhead *resilience.Bulkhead
	calls    sync.WaitGroup

	served, refused, gaveUp atomic.Int64
}

// call starts a call that takes work, and whose caller leaves after patience
// without having announced a deadline.
func (c *crowd) call(work, patience time.Duration) {
	c.calls.Go(func() {
		ctx, cancel := context.WithCancel(context.Background())
		defer time.AfterFunc(patience, cancel).Stop()
		err := c.bulkhead.Do(ctx, func(context.Context) error {
			time.Sleep(work)
			return ctx.Err()
		})
		switch {
		case err == nil:
			c.served.Add(1)
		case errors.Is(err, resilience.ErrFull):
			c.refused.Add(1)
		default:
			c.gaveUp.Add(1)
		}
	})
}

// arrive makes calls at random, gap apart on average, and waits for them to end.
func (c *crowd) arrive(calls int, gap, work, patience time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	for range calls {
		c.call(work, patience)
		time.Sleep(time.Duration(random.ExpFloat64() * float64(gap)))
	}
	c.calls.Wait()
}

func TestBulkheadServesItsCapacityUnderOverload(t *testing.T) {
	for _, tc := range []struct {
		places         int
		work, patience time.Duration
	}{
		{4, 200 * ms, 2 * time.Second},
		{1, 50 * ms, 300 * ms},
		{4, 200 * ms, 500 * ms},
		{4, 1200 * ms, 2 * time.Second},
		{8, 20 * ms, 2 * time.Second},
	} {
		for _, times := range []int{3, 10} {
			t.Run(fmt.Sprint(tc, times), func(t *testing.T) {
				check.InBubble(t, func(t *testing.T) {
					const capacity = 500
					c := crowd{bulkhead: resilience.NewBulkhead(tc.places)}
					c.arrive(capacity*times, tc.work/time.Duration(tc.places*times), tc.work, tc.patience)
					if c.served.Load() < capacity*0.9 || c.gaveUp.Load() > int64(capacity*times/20) {
						t.Errorf("%d served of a possible %d, and %d gave up", c.served.Load(), capacity, c.gaveUp.Load())
					}
					load := c.bulkhead.Status().Load
					check.Equal(t, "running, waiting and refused", []int{load.Running, load.Waiting, int(load.Refused)}, []int{0, 0, int(c.refused.Load())})
				})
			})
		}
	}
}

func TestBulkheadRefusesNothingBelowItsCapacity(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		c := crowd{bulkhead: resilience.NewBulkhead(4)} // 20 calls a second
		c.arrive(300, 5*ms, 200*ms, time.Minute)        // an overload, which must leave no trace
		before := c.refused.Load()

		c.arrive(500, 70*ms, 200*ms, time.Minute)
		check.Equal(t, "refused at 70% of capacity", c.refused.Load()-before, 0)

		for range 19 {
			c.call(200*ms, time.Minute)
		}
		synctest.Wait()
		c.call(200*ms, ms)
		c.calls.Wait()
		check.Equal(t, "refused of a burst with one impatient caller", c.refused.Load()-before, 0)
	})
}

func TestBulkheadsQueue(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := resilience.NewBulkhead(1)
		check.NoError(t, b.Acquire(t.Context()))
		admitted := make(chan int, 1)
		join := func(from, to int) {
			for i := from; i <= to; i++ {
				go func() {
					if b.Acquire(t.Context()) == nil {
						admitted <- i
					}
				}()
				time.Sleep(ms)
			}
		}
		join(1, 40)
		check.Equal(t, "waiting in a burst", b.Status().Load.Waiting, 32)
		b.Release()
		check.Equal(t, "first in a burst", <-admitted, 1)

		time.Sleep(2 * time.Second)
		join(41, 60)
		check.Equal(t, "waiting under overload", b.Status().Load.Waiting, 5)
		b.Release()
		check.Equal(t, "first under overload", <-admitted, 60)
	})
}

func TestHowLongABulkheadWaits(t *testing.T) {
	for name, tc := range map[string]struct {
		opts             []resilience.Option
		deadline, cancel time.Duration
		want             error
		after            time.Duration
	}{
		"by default":      {nil, time.Hour, time.Hour, resilience.ErrFull, time.Second},
		"longer":          {[]resilience.Option{resilience.WithMaxWait(time.Minute)}, time.Hour, time.Hour, resilience.ErrFull, time.Minute},
		"not at all":      {[]resilience.Option{resilience.WithMaxWait(0)}, time.Hour, time.Hour, resilience.ErrFull, 0},
		"near a deadline": {nil, 300 * ms, time.Hour, resilience.ErrFull, 150 * ms},
		"until canceled":  {nil, time.Hour, 10 * ms, context.Canceled, 10 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				rec, began := spantest.New(), time.Now()
				b := resilience.NewBulkhead(1, append(tc.opts, resilience.WithMeterProvider(rec.MeterProvider))...)
				check.Equal(t, "tries", []bool{b.TryAcquire(), b.TryAcquire()}, []bool{true, false})
				ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
				defer cancel()
				time.AfterFunc(tc.cancel, cancel)
				check.ErrorIs(t, b.Acquire(ctx), tc.want)
				check.Equal(t, "waited", time.Since(began), tc.after)
				refusals := rec.Metric(t, "holdfast.refusals", telemetry.ComponentKey.String("bulkhead"))
				check.Equal(t, "counted as a refusal", refusals == 1, errors.Is(tc.want, resilience.ErrFull))
			})
		})
	}
}

func TestBulkheadNeverStartsACallWhoseCallerHasGone(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := resilience.NewBulkhead(1)
		for range 50 { // the place and the cancellation arrive together
			check.NoError(t, b.Acquire(t.Context()))
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(ms, func() { cancel(); b.Release() })
			check.ErrorIs(t, b.Do(ctx, succeed), context.Canceled)
			synctest.Wait()
			check.ErrorIs(t, b.Do(ctx, succeed), context.Canceled)
			check.Equal(t, "running", b.Status().Load.Running, 0)
		}
	})
}

func TestBulkheadKeepsItsLimitAmongManyCallers(t *testing.T) {
	b := resilience.NewBulkhead(3, resilience.WithMaxWait(50*time.Microsecond))
	var running atomic.Int64
	var callers sync.WaitGroup
	for i := range 32 {
		callers.Go(func() {
			for range check.Scale(100, 200, 20_000) {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(i)*5*time.Microsecond, cancel)
				_ = b.Do(ctx, func(context.Context) error {
					defer running.Add(-1)
					if n := running.Add(1); n > 3 {
						t.Errorf("%d calls are running", n)
					}
					time.Sleep(time.Microsecond)
					return nil
				})
			}
		})
	}
	callers.Wait()
	load := b.Status().Load
	check.Equal(t, "running and waiting", []int{load.Running, load.Waiting}, []int{0, 0})
}

func TestBulkheadGetsItsPlaceBackFromAPanic(t *testing.T) {
	b := resilience.NewBulkhead(1)
	defer func() {
		check.Equal(t, "panic", recover(), "boom")
		check.Equal(t, "has a place", b.TryAcquire(), true)
	}()
	_ = b.Do(t.Context(), func(context.Context) error { panic("boom") })
}

func TestBulkheadWithoutPlaces(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		began := time.Now()
		for _, b := range []*resilience.Bulkhead{new(resilience.Bulkhead), resilience.NewBulkhead(0), resilience.NewBulkhead(-1)} {
			check.ErrorIs(t, b.Do(t.Context(), succeed), resilience.ErrFull)
			check.Equal(t, "state", b.Status().State, telemetry.StateShedding)
		}
		check.Equal(t, "waited", time.Since(began), 0)
	})
}

func TestBulkheadWithRoomAllocatesNothing(t *testing.T) {
	b, ctx := resilience.NewBulkhead(1), t.Context()
	check.Equal(t, "allocations", testing.AllocsPerRun(100, func() { _ = b.Do(ctx, succeed) }), 0)
}
