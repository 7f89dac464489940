package check_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// With plain synctest.Test, this crashes under the race detector of Go 1.26.
func TestManyDueTimersFireInABubble(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		var fired atomic.Int64
		var setters sync.WaitGroup
		for range 8 {
			setters.Go(func() {
				for range 5000 {
					<-time.After(0)
					time.AfterFunc(0, func() { fired.Add(1) })
				}
			})
		}
		setters.Wait()
		synctest.Wait()
		check.Equal(t, "timers fired", fired.Load(), 8*5000)
	})
}
