package telemetry

import "time"

// A HistoryReporter also offers its recent past. Exporters are HistoryReporters.
type HistoryReporter interface {
	Reporter
	History() History
}

// History is an exporter's traffic over the last hour, or since it started.
type History struct {
	// Intervals follow each other from Start, and each lasts for Step. The last is
	// still in progress.
	Start     time.Time
	Step      time.Duration
	Intervals []Interval
}

// Interval counts the items of one step of a [History].
type Interval struct {
	// Taken leaves out the items that were found in a spool.
	Taken, Delivered, Lost int64
	// Queued is the most that were queued at once.
	Queued int64
}
