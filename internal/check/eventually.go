package check

import (
	"testing"
	"time"
)

// Eventually polls until done returns true, and stops the test if that takes a
// minute. The limit is generous so that a busy machine does not reach it.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}
