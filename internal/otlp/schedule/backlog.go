package schedule

import "time"

const (
	// A backlog is long if it has manyBatches, or if sending them one at a time
	// would take longBacklog.
	manyBatches = 100
	longBacklog = time.Second
	// littleBytes cross even a narrow link within seconds.
	littleBytes = 256 << 10
)

// backlog says what kind of backlog there is. The zero value is none.
//
// Logs and metrics go one batch at a time while theirs is short, which keeps their
// order exact. They share requests only if they must, since a refusal of one batch
// alone is safe whatever the backend has stored of it.
type backlog struct {
	exists bool
	// fromOutage says that it built up while the backend was failing.
	fromOutage bool
	long       bool
	// needsMerging says that it has many batches, or is growing.
	needsMerging bool
	// least is its shortest length, since the latest outage, or zero.
	least int
}

// outage notes that the backend is failing, which is why the backlog grows.
func (b *backlog) outage() { b.exists, b.fromOutage, b.least = true, true, 0 }

// measure notes the backlog's length. What it finds holds until the backlog is gone.
func (b *backlog) measure(batches int, latency time.Duration) {
	if b.least == 0 || batches < b.least {
		b.least = batches
	}
	b.needsMerging = b.needsMerging || batches >= manyBatches || time.Duration(batches-b.least)*latency >= longBacklog
	b.long = b.long || b.needsMerging || time.Duration(batches)*latency >= longBacklog
}

// serial reports whether a batch must wait for the answer to the one before.
func (b *backlog) serial() bool { return b.fromOutage && !b.long }

// holdsLittleBesides reports whether the other batches in line are few and small.
func (l *line) holdsLittleBesides(b *Batch) bool {
	if l.Len() >= manyBatches {
		return false
	}
	bytes := -b.Size
	for other := range l.oldestFirst() {
		bytes += other.Size
	}
	return bytes <= littleBytes
}
