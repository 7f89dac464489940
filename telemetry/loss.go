package telemetry

import "time"

// Losses is what an exporter has lost since it started.
type Losses struct {
	// ByReason has the latest loss first. Its items add up to Items.Rejected and
	// Items.Dropped. A backend's first few messages under one reason have an entry each.
	// If there are very many reasons, the rest share the reason "other".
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
	// Varied says that some of the items were lost with another message.
	Varied bool
	// First and Last are when the first and the latest of them were lost.
	First, Last time.Time
}

// SetAside is rejected data that a spool keeps, from this run or an earlier one.
// The command "holdfast spool send --rejected DIR" sends it again.
type SetAside struct {
	Items int64
	// Dir is the spool's directory, and Contents says what the items are. They are empty
	// and nil if there are no items.
	Dir      string
	Contents *SetAsideContents
	// Sent counts the items of Items.Rejected that the command has delivered since.
	// SentOfOthers counts those that another run had set aside.
	Sent, SentOfOthers int64
	// Deleted counts the items that have gone in any other way since the exporter
	// started: to make room for newer ones, or by hand.
	Deleted int64
}

// SetAsideContents divides the data that is set aside by the backend that it was for.
type SetAsideContents struct {
	ByMark []SetAsideData
}

// SetAsideData is what one backend has rejected.
type SetAsideData struct {
	// Mark is a hash of the backend and its credentials, as "holdfast spool ls" shows it.
	Mark  string
	Items int64
	// Reasons are the backend's. They have no Reason, and their times are when the items
	// were taken.
	Reasons []Loss
}

// Refusals are the requests that a relay has turned away since it started.
type Refusals struct {
	// ByReason has the latest refusal first.
	ByReason []Refusal
}

// Refusal is the requests that were turned away for one reason. Their senders may have
// tried again, and each try counts.
type Refusal struct {
	// Items counts what was in those of the requests that could be read.
	Requests, Items int64
	// Reason is an error.type, such as "spool_full", and Message the latest cause in words.
	Reason, Message string
	First, Last     time.Time
}
