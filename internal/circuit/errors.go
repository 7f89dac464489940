package circuit

import "errors"

// A transport reports these to a resilience.Permit, where it knows better than
// the caller's context how a call should count.
var (
	// ErrStalled is a failure, even if the caller has canceled.
	ErrStalled = errors.New("stalled until the client gave up")
	// ErrInconclusive is neither a success nor a failure.
	ErrInconclusive = errors.New("the call showed nothing about the dependency")
)
