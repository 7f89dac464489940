package relay

import (
	"testing"
	"time"
)

// SetIdleAfter must come before the relay starts.
func SetIdleAfter(t *testing.T, d time.Duration) {
	before := idleAfter
	idleAfter = d
	t.Cleanup(func() { idleAfter = before })
}
