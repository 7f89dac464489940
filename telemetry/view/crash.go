package view

import (
	"fmt"

	"github.com/holdfast/holdfast/telemetry"
)

// crash is a telemetry.Crash as one line.
type crash struct {
	Time    millis `json:"time_ms"`
	Summary string `json:"summary"`
}

func newCrash(from *telemetry.Crash, now millis) *crash {
	if from == nil {
		return nil
	}
	who, when := "The last run", ago(instant(from.Time), now)
	if from.Neighbor {
		who = "Another process on this spool"
	}
	text := fmt.Sprintf("%s was killed or exited without Shutdown %s", who, when)
	if from.Message != "" {
		text = fmt.Sprintf("%s crashed %s (%s)", who, when, clean(from.Message))
	}
	text += fmt.Sprintf(". Recovered: %s, %s and %s",
		plural(from.Spans, "span"), plural(from.UnfinishedSpans, "unfinished span"), plural(from.LogRecords, "log record"))
	if from.Damaged > 0 {
		text += ". Lost to damage: " + plural(from.Damaged, "item")
	}
	return &crash{instant(from.Time), text}
}
