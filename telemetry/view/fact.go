package view

import (
	"fmt"

	"github.com/holdfast/holdfast/telemetry"
)

// A fact is a state of an exporter that is rare, and so has a line only while it holds.
type fact struct {
	Kind       string `json:"kind"`
	Summary    string `json:"summary"`
	Items      int64  `json:"items,omitzero"`
	Bytes      int64  `json:"bytes,omitzero"`
	Time       millis `json:"time_ms,omitzero"`
	Message    string `json:"message,omitzero"`
	StatusCode string `json:"status_code,omitzero"`
}

func newFacts(from *telemetry.Status, w *wording, now millis) (facts []fact) {
	if from.RefusesAll && from.State == telemetry.StateFailing {
		facts = append(facts, fact{Kind: "refuses_all", Summary: "The backend refuses a small test item too, so the data is not at fault and is kept."})
	}
	if from.Deferred.Items > 0 {
		facts = append(facts, deferredFact(from, w, now))
	}
	if from.Pace.MaxRequestItems > 0 || from.Pace.MaxRequestBytes > 0 {
		facts = append(facts, limitFact(from.Pace))
	}
	if from.Forecast.ReplayLimited {
		facts = append(facts, fact{Kind: "replay_speed", Summary: w.message("The backlog goes at a limited speed, so that the backend discards none of it (see WithReplaySpeed).")})
	}
	if from.Crash != nil {
		facts = append(facts, crashFact(from.Crash, now))
	}
	return facts
}

func deferredFact(from *telemetry.Status, w *wording, now millis) fact {
	d := from.Deferred
	f := fact{Kind: "deferred", Items: d.Items, Time: instant(d.Since)}
	f.Summary = fmt.Sprintf("%s deferred%s: refused by the backend, still queued, and tried now and then.", plural(d.Items, "item"), forHowLong(f.Time, now))
	if d.Message != from.LastError {
		f.Message, f.StatusCode = w.message(d.Message), statusCode(d.Reason)
	}
	return f
}

func limitFact(from telemetry.Pace) fact {
	f := fact{Kind: "request_limit", Items: int64(from.MaxRequestItems), Bytes: int64(from.MaxRequestBytes)}
	limit := plural(f.Items, "item") + " and " + byteSize(f.Bytes)
	if f.Items == 0 {
		limit = byteSize(f.Bytes)
	} else if f.Bytes == 0 {
		limit = plural(f.Items, "item")
	}
	f.Summary = "Requests are kept to " + limit + ", since the backend refused larger ones."
	return f
}

func crashFact(from *telemetry.Crash, now millis) fact {
	f := fact{Kind: "crash", Time: instant(from.Time), Message: clean(from.Message), Items: from.Spans + from.UnfinishedSpans + from.LogRecords}
	f.Summary = fmt.Sprintf("%s Recovered: %s, %s and %s.", describeCrash(from, now),
		plural(from.Spans, "span"), plural(from.UnfinishedSpans, "unfinished span"), plural(from.LogRecords, "log record"))
	if from.Damaged > 0 {
		f.Summary += " Lost to damage: " + plural(from.Damaged, "item") + "."
	}
	return f
}

func describeCrash(from *telemetry.Crash, now millis) string {
	who, what := "The last run", "crashed"
	if from.Neighbor {
		who = "Another process on this spool"
	}
	if from.Message == "" {
		what = "was killed or exited without Shutdown"
	}
	return fmt.Sprintf("%s %s %s.", who, what, ago(instant(from.Time), now))
}
