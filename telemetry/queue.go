package telemetry

import "time"

// Queue describes where an exporter's data waits: in its spool if it has one that
// can be written, and otherwise in memory.
type Queue struct {
	// Bytes is what the queue holds, and Capacity its limit. Both are zero for an
	// exporter that has no queue.
	Bytes, Capacity int64
	OnDisk          bool
	// RefusesWhenFull says that a full queue turns new data away, as the relay's
	// does. Other queues drop their oldest data.
	RefusesWhenFull bool
	// Oldest is when the oldest waiting item was taken, or zero if none waits.
	Oldest time.Time
}

// Forecast says what will become of an exporter's backlog if the program and the
// backend go on as they have lately. It is zero if there is no backlog.
type Forecast struct {
	Trend Trend
	// InPerSecond and OutPerSecond are the rates, in items, that it assumes.
	InPerSecond, OutPerSecond float64
	// EmptyAt is when the backlog will be gone. It is zero unless that is shrinking.
	EmptyAt time.Time
	// LossAt is when the queue will reach the limit that LossBy names, and begin to
	// drop or refuse data. It is in the past if that has begun. Both are zero if no
	// loss is in sight, or if a limit on attempts may cause one first.
	LossAt time.Time
	LossBy Limit
	// ReplayLimited says that the backlog goes no faster because of the exporter's
	// replay speed, and not because of the backend.
	ReplayLimited bool
}

// Deferred is data that the backend refuses while it takes other data. It counts as
// queued, holds nothing up, and is tried now and then. The zero value is none.
type Deferred struct {
	Items int64
	// Since is when the oldest of it was deferred.
	Since time.Time
	// Message is the latest refusal in words, without secrets, and Reason its
	// error.type. Message may hold a server's text: escape it before display.
	Message, Reason string
}

// Trend is the direction of a backlog.
type Trend string

// The trends.
const (
	// TrendUnknown means that the backlog has been draining too briefly to tell.
	TrendUnknown   Trend = "unknown"
	TrendShrinking Trend = "shrinking"
	// TrendNotShrinking is the trend in an outage, and when the backend takes no
	// more than the program produces.
	TrendNotShrinking Trend = "not_shrinking"
)

// Limit is one of a queue's two limits.
type Limit string

// The limits.
const (
	LimitSize Limit = "size"
	LimitAge  Limit = "age"
)

// Pace is how much an exporter now sends to a destination at once.
type Pace struct {
	// InFlight is the number of requests that await a response, and MaxInFlight the
	// number that is allowed at present.
	InFlight, MaxInFlight int
	// WindowBytes bounds their total size before compression.
	WindowBytes int
	// Latency is how long the latest response took, or zero before the first.
	Latency time.Duration
	// MaxRequestItems and MaxRequestBytes bound each request, since the backend has
	// refused larger ones. Both are zero if it has shown no such limit.
	MaxRequestItems, MaxRequestBytes int
}
