package store

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/times"
	"github.com/holdfast/holdfast/telemetry"
)

// Usage says how full the store is. It changes nothing.
type Usage struct {
	cfg      *Config
	memory   *memory
	disk     *disk
	stranded *stranded
}

// Oldest returns when the oldest waiting batch was taken, or zero if none waits.
func (u *Usage) Oldest() (born time.Time) {
	for _, entries := range allEntries(u.memory, u.disk) {
		if len(*entries) > 0 {
			born = times.Earliest(born, (*entries)[0].Born)
		}
	}
	for _, x := range u.disk.indexes() {
		if len(x.pages) > 0 {
			born = times.Earliest(born, x.pages[0].summary.Oldest)
		}
	}
	return born
}

// Used returns the bytes that count toward each limit.
func (u *Usage) Used() (memory, disk int64) { return u.memory.used, u.disk.used }

// UnloadedDeferred returns the number of deferred items that have no entry.
func (u *Usage) UnloadedDeferred() int64 { return u.disk.deferred.unloadedItems }

// Target returns the backend that the spool's data is for, or zero if there is no spool.
func (u *Usage) Target() telemetry.Target { return u.cfg.Target }

// Stranded returns the data in the spool that no running process may send, as of a few
// seconds ago, or nil.
func (u *Usage) Stranded() *telemetry.Stranded {
	if u.stranded.shown == nil {
		return nil
	}
	shown := *u.stranded.shown
	shown.ByMark = slices.Clone(shown.ByMark)
	return &shown
}

// HasRoom reports whether a batch may be taken, beside promised bytes that are still
// to be written. It counts both as if they did not compress. An empty spool that is
// allowed most of its limit has room for anything, since only writing the batch shows
// whether it is too large.
func (u *Usage) HasRoom(promised int64, size int) bool {
	used := u.disk.used + promised
	return !u.cfg.NeverEvict || used == 0 && u.disk.allowed >= u.disk.total/4*3 || used+int64(size) <= u.disk.limit
}

// Limits returns the limits of memory and of the disk. The latter is zero without a
// spool, and in a shared one is what the other processes leave to this one.
func (u *Usage) Limits() (memory, disk int64) {
	if u.memory.toDisk {
		disk = u.disk.allowed
	}
	return u.cfg.QueueBytes, disk
}

// Describe returns the state of the place where new data waits, and how much more
// that can take.
func (u *Usage) Describe() (telemetry.Queue, forecast.Limits) {
	if u.memory.toDisk && u.memory.used == 0 {
		return telemetry.Queue{Bytes: u.disk.used, Capacity: u.disk.allowed, OnDisk: true, RefusesWhenFull: u.cfg.NeverEvict, Oldest: u.Oldest()},
			forecast.Limits{FreeBytes: u.disk.likelyFree(), CostPerByte: u.disk.ratio.value(), Slack: u.disk.slack(), MaxAge: u.cfg.MaxAge}
	}
	return telemetry.Queue{Bytes: u.memory.used, Capacity: u.memory.limit, Oldest: u.Oldest()},
		forecast.Limits{FreeBytes: u.memory.limit - u.memory.used, CostPerByte: u.memory.ratio.value(), Slack: u.memory.limit / 16, MaxAge: u.cfg.MaxAge}
}

// A costRatio is how much of a limit a byte of data has lately taken, with its
// compression and its bookkeeping. The zero value knows nothing.
type costRatio struct{ cost, bytes float64 }

// add notes an entry that has been stored at that cost.
func (r *costRatio) add(e *Entry, cost int64) {
	const kept = 1 - 1.0/64 // of the earlier entries' weight
	if cost > 0 {
		r.cost, r.bytes = r.cost*kept+float64(cost), r.bytes*kept+float64(e.Size)
	}
}

func (r *costRatio) value() float64 { return r.cost / max(r.bytes, 1) }
