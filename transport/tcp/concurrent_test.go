package tcp_test

import (
	"context"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/tcp"
)

func TestConcurrentCallersAcceptOneAtATime(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const callers, each = 8, 200
		var inside, overlaps, accepted atomic.Int64
		ln := tcp.NewListener(hooked{newFake(make([]error, callers*each)...), func() {
			overlaps.Add(inside.Add(1) - 1)
			runtime.Gosched()
			inside.Add(-1)
		}})
		var running sync.WaitGroup
		for range callers {
			running.Go(func() {
				for range each {
					if acceptOnce(ln) == nil {
						accepted.Add(1)
					}
				}
			})
		}
		running.Wait()
		check.Equal(t, "accepted", accepted.Load(), callers*each)
		check.Equal(t, "overlaps", overlaps.Load(), 0)
	})
}

func TestCloseFreesCallersBehindAStuckAccept(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner, unstuck := newFake(), make(chan struct{})
		ln := tcp.NewListener(hooked{inner, func() { <-unstuck }})
		stuck := inBackground(func() error { return acceptOnce(ln) })
		synctest.Wait()
		behind := inBackground(func() error { return acceptOnce(ln) })
		synctest.Wait()

		check.NoError(t, ln.Close())
		check.ErrorIs(t, <-behind, net.ErrClosed)
		close(unstuck)
		check.ErrorIs(t, <-stuck, net.ErrClosed)
		for range 20 {
			check.ErrorIs(t, acceptOnce(ln), net.ErrClosed)
		}
		check.Equal(t, "calls that reached the wrapped listener", len(inner.acceptedAt()), 1+20)
	})
}

// A user's test may share a Listener with a synctest bubble, so the Listener
// must not be woken through a channel that was made inside the bubble.
func TestADeadlineFromOutsideABubbleEndsAWaitInside(t *testing.T) {
	ln := tcp.NewListener(newFake().failWith(errShort))
	var outside sync.WaitGroup
	outside.Go(func() {
		check.Eventually(t, "a failure", func() bool { return ln.Status().Failures > 0 })
		check.NoError(t, ln.SetDeadline(time.Unix(1, 0)))
	})
	check.InBubble(t, func(t *testing.T) { check.ErrorIs(t, acceptOnce(ln), os.ErrDeadlineExceeded) })
	outside.Wait()
}

// Each Accept takes 2 ms, and only the first connection closes. A wait of 10 ms
// is skipped only if the failed attempt began before that.
func TestAConnectionThatClosesBeforeTheWaitBegins(t *testing.T) {
	for name, tc := range map[string]struct {
		script []error
		closes time.Duration
		want   []time.Duration
	}{
		"during the failed attempt": {[]error{nil, errShort, nil}, 3 * ms, []time.Duration{2 * ms, 4 * ms, 6 * ms}},
		"before the failed attempt": {[]error{nil, nil, errShort, nil}, 3 * ms, []time.Duration{2 * ms, 4 * ms, 6 * ms, 18 * ms}},
		"between two runs of failures": {
			[]error{nil, errShort, nil, nil, errShort, nil}, 17 * ms,
			[]time.Duration{2 * ms, 4 * ms, 16 * ms, 18 * ms, 20 * ms, 32 * ms},
		},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				inner := newFake(tc.script...)
				var opened atomic.Int64
				stop := serve(t, hooked{inner, func() { time.Sleep(2 * ms) }}, func(ctx context.Context, _ net.Conn) {
					if opened.Add(1) == 1 {
						time.Sleep(tc.closes - time.Since(inner.start))
					} else {
						<-ctx.Done()
					}
				}, tries(3))
				time.Sleep(time.Second)
				stop()
				check.Equal(t, "accepts", inner.acceptedAt()[:len(tc.want)], tc.want)
			})
		})
	}
}
