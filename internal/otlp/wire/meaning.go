package wire

import "net/http"

// Verdict is what a response's status suggests. It is only a hint: what the backend
// does with further requests decides whose fault a refusal is.
type Verdict uint8

const (
	// Accepted means that the backend took the request, perhaps but for some
	// items that it counts in a partial success.
	Accepted Verdict = iota
	// NotNow means that the same request may succeed later.
	NotNow
	// Unclear means that the fault may be the data's, or that of the backend, a
	// proxy or the credentials.
	Unclear
	// BadData means that the backend blames the request.
	BadData
)

// Meaning is what can be read from a response.
type Meaning struct {
	Verdict Verdict
	// Throttled says that the backend asked for less traffic.
	Throttled bool
	// TooLarge says that a smaller request may succeed.
	TooLarge bool
	// MaybeStored says that sending the data again may duplicate it, and PartlyStored
	// that the backend has said so.
	MaybeStored, PartlyStored bool
	// Final says that the same request must not be sent again.
	Final bool

	// strict is the verdict for an exporter that follows the specification's table.
	strict Verdict
}

// Firm reports whether it is a refusal that no wait is expected to end.
func (m Meaning) Firm() bool { return m.Verdict > NotNow || m.TooLarge }

// Strictly returns m as the specification has it, for which every refusal that is not
// retryable is final. Those that blame the address or the credentials stay unclear, so
// that they count against the backend and cannot empty a backlog.
func (m Meaning) Strictly() Meaning {
	switch m.strict {
	case Accepted: // or there was no response
	case NotNow:
		m.TooLarge, m.PartlyStored, m.Final = false, false, false
	default:
		m.Verdict, m.Final = m.strict, true
	}
	return m
}

// NoOTLP is the meaning of a success that no OTLP server would have answered.
var NoOTLP = Meaning{Verdict: Unclear, strict: Unclear}

// HTTPMeaning returns the meaning of a status, and of the message that came with it.
func HTTPMeaning(status int, message string) Meaning {
	m := Meaning{Verdict: Unclear, strict: BadData}
	switch status {
	case http.StatusTooManyRequests:
		m = Meaning{Verdict: NotNow, strict: NotNow, Throttled: true}
	case http.StatusServiceUnavailable:
		m.Verdict, m.strict = NotNow, NotNow
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		m = Meaning{Verdict: NotNow, strict: NotNow, MaybeStored: true}
	case http.StatusRequestEntityTooLarge:
		m.Verdict, m.TooLarge = BadData, true
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		m.Verdict = BadData
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		m.strict = Unclear
	}
	switch {
	case status/100 == 2 && http.StatusText(status) != "":
		return Meaning{Verdict: Accepted}
	case status/100 == 2, status/100 == 3: // a private status, or a redirect that could not be followed
		return NoOTLP
	}
	return m.refine(message)
}

// GRPCMeaning returns the meaning of a status. The code is given by its name in the
// gRPC specification, so that this package need not link gRPC.
func GRPCMeaning(code, message string, hasRetryInfo bool) Meaning {
	m := Meaning{Verdict: Unclear, strict: BadData}
	switch code {
	case "OK":
		return Meaning{Verdict: Accepted}
	case "CANCELLED", "DEADLINE_EXCEEDED":
		// The server gave up waiting, perhaps for a write that then succeeded.
		m = Meaning{Verdict: NotNow, strict: NotNow, MaybeStored: true}
	case "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS":
		m.Verdict, m.strict = NotNow, NotNow
	case "RESOURCE_EXHAUSTED":
		// Rate limiters say this without RetryInfo too, as Tempo 2 does.
		m.Verdict, m.Throttled = NotNow, true
		if hasRetryInfo {
			m.strict = NotNow
		}
	case "INVALID_ARGUMENT":
		m.Verdict = BadData
	case "UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "UNIMPLEMENTED":
		m.strict = Unclear
	}
	return m.refine(message)
}
