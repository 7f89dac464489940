package circuit

import "errors"

// ErrInconclusive is neither a success nor a failure. A transport reports it where
// it knows better than the caller's context how a call should count.
var ErrInconclusive = errors.New("the call showed nothing about the dependency")
