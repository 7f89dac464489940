package view

import "github.com/holdfast/holdfast/telemetry"

// status is a telemetry.Status with its text made safe.
type status struct {
	label
	State       telemetry.State      `json:"state"`
	Since       millis               `json:"since_ms,omitzero"`
	Failures    int64                `json:"failures"`
	MaxFailures int64                `json:"max_failures,omitzero"`
	LastError   string               `json:"last_error,omitzero"`
	NextTry     millis               `json:"next_try_ms,omitzero"`
	WaitSource  telemetry.WaitSource `json:"wait_source,omitzero"`
	Items       *items               `json:"items,omitzero"`
	// Streak is Failures and MaxFailures as a phrase, such as "3 failures in a
	// row, 7 from giving up".
	Streak string `json:"streak,omitzero"`
}

type items struct {
	Delivered int64 `json:"delivered"`
	Rejected  int64 `json:"rejected"`
	Dropped   int64 `json:"dropped"`
	Queued    int64 `json:"queued"`
	Resent    int64 `json:"resent,omitzero"`
}

func newStatus(from telemetry.Status, w wording) status {
	s := status{
		label:       label{clean(from.Name), telemetry.Component(clean(string(from.Component)))},
		State:       telemetry.State(clean(string(from.State))),
		Since:       instant(from.Since),
		Failures:    int64(from.Failures),
		MaxFailures: int64(from.MaxFailures),
		LastError:   w.message(from.LastError),
		NextTry:     instant(from.NextTry),
		WaitSource:  telemetry.WaitSource(clean(string(from.WaitSource))),
	}
	if from.Component == telemetry.ComponentExporter {
		s.Items = new(items(from.Items))
	}
	s.Streak = s.failureSummary()
	return s
}

func failing(state telemetry.State) bool {
	switch state {
	case telemetry.StateFailing, telemetry.StateGaveUp, telemetry.StateOpen, telemetry.StateHalfOpen:
		return true
	}
	return false
}
