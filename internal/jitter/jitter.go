// Package jitter spreads out callers that would otherwise retry in step.
package jitter

import (
	"math"
	"math/rand/v2"
	"time"
)

// Add lengthens wait by a random time of up to most. It never shortens it, so a
// server's hint is still honored.
func Add(wait, most time.Duration) time.Duration {
	most = min(most, math.MaxInt64-1-wait)
	if most <= 0 {
		return wait
	}
	return wait + rand.N(most+1)
}
