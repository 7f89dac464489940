package wire

import "net/http"

// Verdict is what an answer means for the data that was sent.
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
	// TooLarge means that a smaller request may succeed.
	TooLarge
	// BadData means that the request will never succeed. Many in a row suggest
	// that the fault is not the data's after all.
	BadData
	// Refused is BadData that is no surprise however often it comes, as when a
	// backlog has grown too old.
	Refused
	// PartlyStored is Refused by a backend that has stored the rest of the
	// request, so that none of it may be sent again.
	PartlyStored
)

// Retryable reports whether the data is kept and sent again after a backoff.
func (v Verdict) Retryable() bool { return v == NotNow || v == Unclear }

// Failed reports whether the answer counts against the backend's health.
func (v Verdict) Failed() bool { return v.Retryable() || v == BadData }

// Meaning is what can be read from an answer.
type Meaning struct {
	Verdict Verdict
	// Throttled says that the backend asked for less traffic.
	Throttled bool
	// MaybeStored says that the backend's own answer was lost, so that sending
	// the data again may duplicate it.
	MaybeStored bool
}

// Sent is what the meaning of an answer depends on besides the answer.
type Sent struct {
	Items int
	// Divisible says that the items could be sent in smaller requests.
	Divisible bool
	// Strict retries only what the OTLP specification calls retryable.
	Strict bool
}

// HTTPMeaning returns the meaning of a status, and of the message that came with it.
func HTTPMeaning(status int, message string, r Sent) Meaning {
	m := Meaning{Verdict: Unclear}
	strict := Refused
	switch status {
	case http.StatusTooManyRequests:
		m, strict = Meaning{Verdict: NotNow, Throttled: true}, NotNow
	case http.StatusServiceUnavailable:
		m.Verdict, strict = NotNow, NotNow
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		m, strict = Meaning{Verdict: NotNow, MaybeStored: true}, NotNow
	case http.StatusRequestEntityTooLarge:
		m.Verdict, strict = TooLarge, TooLarge
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		m.Verdict = BadData
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		strict = BadData
	}
	switch status / 100 {
	case 2:
		return Meaning{Verdict: Accepted}
	case 3: // a redirect that could not be followed is a wrong address
		strict = BadData
	}
	return r.refine(m, strict, message)
}

// GRPCMeaning returns the meaning of a status. The code is given by its name in the
// gRPC specification, so that this package need not link gRPC.
func GRPCMeaning(code, message string, hasRetryInfo bool, r Sent) Meaning {
	m := Meaning{Verdict: Unclear}
	strict := Refused
	switch code {
	case "OK":
		return Meaning{Verdict: Accepted}
	case "CANCELLED", "DEADLINE_EXCEEDED":
		// The server gave up waiting, perhaps for a write that then succeeded.
		m, strict = Meaning{Verdict: NotNow, MaybeStored: true}, NotNow
	case "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS":
		m.Verdict, strict = NotNow, NotNow
	case "RESOURCE_EXHAUSTED":
		// Rate limiters say this without RetryInfo too, as Tempo 2 does.
		m = Meaning{Verdict: NotNow, Throttled: true}
		if hasRetryInfo {
			strict = NotNow
		}
	case "INVALID_ARGUMENT":
		m.Verdict = BadData
	case "UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "UNIMPLEMENTED":
		strict = BadData
	}
	return r.refine(m, strict, message)
}

// refine lets the message correct m, which is what the status alone means. The
// specification's verdict on that status is strict.
func (r Sent) refine(m Meaning, strict Verdict, message string) Meaning {
	said := read(message, m, r.Items)
	m.MaybeStored = m.MaybeStored || said.MaybeStored
	switch {
	case r.Strict && strict == Refused && said.Verdict == TooLarge:
		m.Verdict = TooLarge
	case r.Strict:
		m.Verdict = strict
	case said.Verdict == TooLarge && !r.Divisible && m.Verdict.Retryable() && !exceedsGRPCLimit(message):
		// Words that were misread must not cost data that the status says to keep.
		m.Verdict = Unclear
	default:
		m.Verdict = said.Verdict
	}
	if m.Verdict == TooLarge && !r.Divisible {
		m.Verdict = BadData
	}
	return m
}
