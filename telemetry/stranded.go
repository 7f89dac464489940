package telemetry

import "time"

// Stranded is data in an exporter's spool that no running process may send, because it
// is for another endpoint or other headers, or for a relay's tenant that is closed. Its
// program may only be between two runs.
// This command sends the data of one mark:
//
//	holdfast spool send --mark MARK --endpoint URL DIR/SIGNAL
type Stranded struct {
	// Dir is the spool's directory, and Signal "traces", "metrics" or "logs".
	Dir, Signal string
	// Reason says why the data stays, if that is not its endpoint or its headers.
	Reason string
	// ByMark has the oldest data first.
	ByMark []StrandedData
}

// StrandedData is the stranded data that is for one backend and its credentials.
type StrandedData struct {
	// Mark is a hash of those, as "holdfast spool ls" shows it.
	Mark string
	// Bytes is the space that the items take on disk.
	Items, Bytes int64
	// Oldest is when the oldest of them was taken.
	Oldest time.Time
	// Expires is when the first of them will be deleted for their age. It is zero if
	// they were stored without an age limit.
	Expires time.Time
}

// Items returns the number of stranded items. It is zero if s is nil.
func (s *Stranded) Items() (items int64) {
	if s != nil {
		for _, data := range s.ByMark {
			items += data.Items
		}
	}
	return items
}
