package main

import (
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const want = `1000 calls through 3 tiers of 3 tries
database       budgets  requests  per call  succeeded
down           no          27000     27.00          0
down           yes          1361      1.36          0
fails 1 in 20  no           1052      1.05       1000
fails 1 in 20  yes          1052      1.05       1000
`

func TestOutput(t *testing.T) {
	var got strings.Builder
	check.InBubble(t, func(*testing.T) { report(&got) })
	check.Equal(t, "output", got.String(), want)
}
