// Package retryafter reads and writes the HTTP Retry-After header.
package retryafter

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Parse returns the wait that a response's headers ask for, or zero if they
// ask for none that is usable. A wait too long for a Duration becomes the
// longest one.
//
// A date is measured from the response's own Date header if it has one, so
// that a server whose clock is off still gets the wait it meant.
func Parse(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if strings.Trim(value, "0123456789.") == "" {
		// Out of range gives +Inf, and any other error gives 0.
		seconds, _ := strconv.ParseFloat(value, 64)
		if nanos := math.Ceil(seconds * float64(time.Second)); nanos < math.MaxInt64 {
			return time.Duration(nanos)
		}
		return math.MaxInt64
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if serverNow, err := http.ParseTime(h.Get("Date")); err == nil {
		now = serverNow
	}
	return max(until.Sub(now), 0)
}

// Set asks the client to wait for d, rounded up to a whole second. It never
// writes 0, which would invite a retry that is certain to be refused.
func Set(h http.Header, d time.Duration) {
	seconds := (max(d, 1)-1)/time.Second + 1
	h.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
}
