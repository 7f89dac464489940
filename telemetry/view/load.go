package view

import (
	"fmt"

	"github.com/holdfast/holdfast/telemetry"
)

// load is how busy a bulkhead is, and what it has refused.
type load struct {
	Running     int64  `json:"running"`
	Limit       int64  `json:"limit"`
	Waiting     int64  `json:"waiting"`
	Refused     int64  `json:"refused"`
	LastRefusal millis `json:"last_refusal_ms,omitzero"`
	Summary     string `json:"summary"`
	Refusals    string `json:"refusals,omitzero"`
}

func newLoad(from telemetry.Load, now millis) *load {
	l := &load{
		Running: int64(from.Running), Limit: int64(from.Limit), Waiting: int64(from.Waiting),
		Refused: from.Refused, LastRefusal: instant(from.LastRefusal),
	}
	l.Summary = fmt.Sprintf("%s of %s running, %s waiting", number(l.Running), plural(l.Limit, "call"), number(l.Waiting))
	if l.Refused > 0 {
		l.Refusals = fmt.Sprintf("%s refused, the last %s", plural(l.Refused, "call"), ago(l.LastRefusal, now))
	}
	return l
}
