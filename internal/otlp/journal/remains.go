package journal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// unfinishedPerBatch is the SDK's default size of a batch.
	unfinishedPerBatch = 512
	unfinishedStatus   = "the process ended while the span was open"
)

// Remains are what an ended process has left in its journal.
type Remains struct {
	// Crash is nil if the process left neither items nor crash output.
	Crash    *telemetry.Crash
	Deposits []Deposit
	// DamagedBytes are those of the journal that could not be read.
	DamagedBytes int
}

// A Deposit is the batches of one exporter.
type Deposit struct {
	spool.Deposit
	Signal *encode.Signal
}

// add appends a batch of parts and one of damaged items, unless they would be empty.
func (d *Deposit) add(born time.Time, parts []encode.Part, damaged int) {
	for _, b := range []spool.Deposited{{Batch: spool.Batch{Items: len(parts)}, Request: encode.Assemble(parts)}, {Batch: spool.Batch{Items: damaged}}} {
		b.ID, b.Born = uint64(max(born.UnixNano(), 0)), born
		if n := len(d.Batches); n > 0 {
			b.ID = max(b.ID, d.Batches[n-1].ID+1)
		}
		if b.Items > 0 {
			d.Batches = append(d.Batches, b)
		}
	}
}

// remains turns the state into batches. output is the runtime's crash output, and died the
// process's last sign of life.
func (st *state) remains(run, output string, died time.Time) *Remains {
	r := &Remains{DamagedBytes: st.damagedBytes}
	crash := telemetry.Crash{Time: died, Message: reasonIn(output)}
	batchIDs := slices.Sorted(maps.Keys(st.batches))

	var streams []*streamState
	for _, id := range slices.Sorted(maps.Keys(st.streams)) {
		s := st.streams[id]
		if s.signal == nil {
			continue
		}
		d := Deposit{spool.Deposit{Identity: s.identity, Shared: s.shared}, s.signal}
		ended := &crash.Spans
		if s.signal == encode.Logs {
			ended = &crash.LogRecords
		}
		for _, batchID := range batchIDs {
			if b := st.batches[batchID]; b.stream == id && !b.released {
				d.add(time.Unix(0, int64(batchID)), st.itemsOf(b), b.count-len(b.items))
				*ended, crash.Damaged = *ended+int64(len(b.items)), crash.Damaged+int64(b.count-len(b.items))
			}
		}
		open, damaged := st.openSpans(s), max(s.open-len(s.snapshots), 0)
		for i := range open {
			open[i].Data = encode.Unfinished(open[i].Data, died, unfinishedStatus)
		}
		for parts := range slices.Chunk(open, unfinishedPerBatch) {
			d.add(died, parts, 0)
		}
		d.add(died, nil, damaged)
		crash.UnfinishedSpans, crash.Damaged = crash.UnfinishedSpans+int64(len(open)), crash.Damaged+int64(damaged)
		streams, r.Deposits = append(streams, s), append(r.Deposits, d)
	}

	if output == "" && crash.Spans+crash.UnfinishedSpans+crash.LogRecords+crash.Damaged == 0 {
		return r
	}
	r.Crash = &crash
	if i := crashStream(streams); i >= 0 {
		origin := st.origins[streams[i].origin]
		for _, s := range streams { // a log processor learns the resource only from a record
			origin = cmp.Or(origin, st.origins[s.origin])
		}
		r.Deposits[i].add(died, []encode.Part{crashRecord(&crash, run, output, cmp.Or(origin, unknownOrigin))}, 0)
	}
	return r
}

// crashStream returns the index of the stream that gets the record of the crash, or -1.
func crashStream(streams []*streamState) int {
	if i := slices.IndexFunc(streams, func(s *streamState) bool { return s.crashOutput && s.signal == encode.Logs }); i >= 0 {
		return i
	}
	return slices.IndexFunc(streams, func(s *streamState) bool { return s.signal == encode.Logs })
}
