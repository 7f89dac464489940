package relay

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// These must come before the relay starts.

func SetIdleAfter(t *testing.T, d time.Duration) { set(t, &idleAfter, d) }
func SetLeastRest(t *testing.T, d time.Duration) { set(t, &leastRest, d) }
func SetScanEvery(t *testing.T, d time.Duration) { set(t, &scanEvery, d) }
func SetHungAfter(t *testing.T, d time.Duration) { set(t, &hungAfter, d) }
func SetMaxClosedShown(t *testing.T, n int)      { set(t, &maxClosedShown, n) }
func SetDisk(t *testing.T, d spool.Disk)         { set(t, &spoolDisk, d) }

func set[T any](t *testing.T, variable *T, value T) {
	before := *variable
	*variable = value
	t.Cleanup(func() { *variable = before })
}
