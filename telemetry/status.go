package telemetry

import "time"

// A Reporter offers its present state. Exporters, listeners, breakers and
// bulkheads are Reporters. Status must be quick and safe for concurrent use.
type Reporter interface {
	Status() Status
}

// Status is a component's state at one moment.
type Status struct {
	Name      string
	Component Component
	// State is failing for an exporter also while its backend refuses all of its data:
	// two batches in a row, or all since the start or since an outage.
	State State
	// Since is when the component last began or ceased to fail. It is zero
	// if it never has.
	Since time.Time
	// Failures is the length of the present run of failures.
	Failures int
	// MaxFailures is the length at which a listener gives up or a breaker
	// opens. It is zero if there is no such limit.
	MaxFailures int
	// LastError is the latest failure of the present run, without secrets.
	// It may hold a server's text: escape it before display.
	LastError string
	// LastErrorType is its error.type, such as "503" or "timeout".
	LastErrorType string
	// NextTry is when the present wait ends, and WaitSource what chose it.
	// Both are zero if the component is not waiting.
	NextTry    time.Time
	WaitSource WaitSource

	// Load is zero unless the component is a bulkhead.
	Load Load

	// Refusals is nil unless the component is a relay's receiver, and has refused something.
	Refusals *Refusals

	// The rest is zero unless the component is an exporter.

	// Address is the backend's host and port.
	Address string
	// RefusesAll says that the backend has refused a canary too, so the fault is not
	// the data's.
	RefusesAll bool
	Pace       Pace
	// LastTry is when the latest request began, or zero.
	LastTry time.Time
	// Failover is nil unless the exporter has fallbacks. The fields above then
	// describe the destination that is in use, but NextTry and WaitSource the one that
	// is tried next.
	Failover *Failover
	Items    Items
	Queue    Queue
	Deferred Deferred
	Forecast Forecast
	// Losses is nil if nothing has been lost.
	Losses   *Losses
	SetAside SetAside
	// Target is zero unless the exporter has a spool.
	Target Target
	// Stranded is nil unless the spool holds data that no running process may send.
	Stranded *Stranded
	// Crash is the latest that the exporter has recovered from its spool, or nil. It covers
	// both signals, and so only one of a program's exporters has it.
	Crash *Crash
	// UntrackedSpans counts the open spans that the processor of unfinished spans had no
	// room for. They are sent as usual if they end.
	UntrackedSpans int64
}

// Load is how busy a bulkhead is.
type Load struct {
	// Running calls hold a place, and Waiting ones are queued. Calls that return
	// from a wait for a slow client can take Running above Limit.
	Running, Limit, Waiting int
	// Refused counts the calls turned away since the start.
	Refused     int64
	LastRefusal time.Time
}

// Failover is the state of an exporter's destinations.
type Failover struct {
	// Destinations are in order of preference. Each has its own name, address,
	// state, failures, wait and pace, and nothing else, since they share one queue.
	Destinations []Status
	// Active is the index of the one in use. If all are down, it is the last that worked.
	Active int
	// AllDown says that the destinations take turns, since none works. Next is the index of
	// the one whose turn comes first, and otherwise equals Active.
	AllDown bool
	Next    int
	// Since is the time of the latest switch, or zero if there has been none.
	Since time.Time
	// LeftPrimary is when the first destination ceased to be in use. It is zero while it is.
	LeftPrimary time.Time
}

// Items counts spans, metric data points or log records. Each item that an
// exporter has taken is in exactly one of the first four counts.
type Items struct {
	// Delivered items were accepted by the backend.
	Delivered int64
	// Rejected items were refused by the backend for good.
	Rejected int64
	// Dropped items were given up by the exporter.
	Dropped int64
	// Queued items are waiting or in flight, in memory or on disk.
	Queued int64
	// Resent is apart from those four. It counts each time that an item was sent
	// again though the backend may have stored it: after a response was lost, or
	// when a refused request was divided.
	Resent int64
}

// State is a component's condition in a word.
type State string

// States of exporters and listeners.
const (
	StateHealthy State = "healthy"
	StateFailing State = "failing"
	// StateGaveUp is a listener whose attempts ran out.
	StateGaveUp State = "gave_up"
	// StateStopped is an exporter that was shut down, or a closed listener.
	StateStopped State = "stopped"
)

// StateShedding is a bulkhead that has refused a call lately. Any other is
// [StateHealthy].
const StateShedding State = "shedding"

// States of breakers.
const (
	StateClosed   State = "closed"
	StateOpen     State = "open"
	StateHalfOpen State = "half_open"
)
