package telemetry

import "time"

// Losses is what an exporter has lost since it started.
type Losses struct {
	// ByReason has the latest loss first. Its items add up to Items.Rejected and
	// Items.Dropped. If there are very many reasons, the rest share the reason "other".
	ByReason []Loss
}

// Loss is the items that were lost for one reason.
type Loss struct {
	Items int64
	// Rejected says that the backend refused them. Otherwise the exporter dropped them.
	Rejected bool
	// Reason is the error.type of the exporter's metrics, such as "400" or "queue_full".
	Reason string
	// Message is the latest cause in words, without secrets. It may hold a server's
	// text: escape it before display.
	Message string
	// First and Last are when the first and the latest of them were lost.
	First, Last time.Time
}

// SetAside is rejected data that a spool keeps, from this run or an earlier one.
// The command "holdfast spool send --rejected DIR" sends it again.
type SetAside struct {
	Items int64
	// Dir is the spool's directory, or empty if there are no items.
	Dir string
}
