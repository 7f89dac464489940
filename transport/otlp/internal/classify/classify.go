// Package classify says what a backend's answer means. It has one table for
// HTTP and one for gRPC, and no state.
package classify

import (
	"net/http"
	"strings"
)

// Verdict is what an answer means for the data that was sent.
type Verdict uint8

const (
	// Accepted means that the backend took the request, perhaps but for some
	// items that it counts in a partial success.
	Accepted Verdict = iota
	// Retry means that the same request may succeed later.
	Retry
	// Refused means that this request will never succeed.
	Refused
	// Denied is Refused for a reason that the next request may meet too, such
	// as a bad token or a wrong path.
	Denied
	// TooLarge means that a smaller request may succeed.
	TooLarge
)

// Failed reports whether the answer counts against the backend's health.
func (v Verdict) Failed() bool { return v == Retry || v == Denied }

// HTTP returns the meaning of a status, and of the message that came with it.
func HTTP(status int, message string) Verdict {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Retry
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return Denied
	case http.StatusRequestEntityTooLarge:
		return TooLarge
	case http.StatusBadRequest:
		// The Collector's receiver says this with a 400 instead of a 413.
		if strings.Contains(message, "request body too large") {
			return TooLarge
		}
	}
	switch status / 100 {
	case 2:
		return Accepted
	case 3: // a redirect that could not be followed is a wrong address
		return Denied
	}
	return Refused
}

// GRPC returns the meaning of a status. The code is given by its name in the
// gRPC specification, so that this package need not link gRPC.
func GRPC(code, message string, hasRetryInfo bool) Verdict {
	switch code {
	case "OK":
		return Accepted
	case "CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS":
		return Retry
	case "UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "UNIMPLEMENTED":
		return Denied
	case "RESOURCE_EXHAUSTED":
		if hasRetryInfo {
			return Retry
		}
		// gRPC has no code for a request that is too large.
		if strings.Contains(message, "larger than max") {
			return TooLarge
		}
	}
	return Refused
}
