package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const want = `Retry: 5 tries, 10ms doubling to 30ms
  attempt 1: busy; waiting 10ms
  attempt 2: busy; waiting 20ms
  attempt 3: busy; waiting 30ms
  answer "42", error <nil>
Classifier: only busy is worth another try
  attempt 1: busy; waiting 10ms
  answer "", error not found
Limiter: a burst of 3, then one an hour
  request 1: allowed
  request 2: allowed
  request 3: allowed
  request 4: refused; next token in 1h0m0s
Breaker: opens for 1s after 2 failures
  call 1: error busy
  closed -> open
  call 2: error busy
  call 3: error circuit breaker is open
  open -> half_open
  half_open -> closed
  call 4: error <nil>
`

func TestOutput(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	check.NoError(t, err)
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	check.InBubble(t, func(*testing.T) { main() })
	os.Stdout = stdout

	got, err := os.ReadFile(out.Name())
	check.NoError(t, err)
	check.Equal(t, "output", string(got), want)
}
