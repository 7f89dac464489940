package delivery

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
)

func TestDropsAreCountedWithoutTheLockAndCollectedTogether(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		p := &Pipeline{monitor: new(monitor), ledger: new(ledger.Ledger), accounts: new(accounts)}
		drops := p.NewDropCounter(errors.New("full"))
		var collected []int
		p.monitor.advance = func(time.Time) time.Time {
			collected = append(collected, drops.take().Items)
			return time.Time{}
		}
		p.monitor.locked(func(time.Time) {
			var wg sync.WaitGroup
			for range 100 {
				wg.Go(drops.Add)
			}
			wg.Wait()
			check.Equal(t, "dropped", p.ledger.Counts().Dropped, 100)
		})
		time.Sleep(time.Hour)
		p.monitor.locked(func(time.Time) { check.Equal(t, "collected", collected, []int{100}) })
	})
}
