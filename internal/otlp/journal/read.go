package journal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// A state is what a log says that its process held at the last write.
type state struct {
	// lastWrite is zero if no record tells.
	lastWrite time.Time
	streams   map[uint32]*streamState
	batches   map[uint64]*batchState
	origins   map[uint32]*encode.Origin
	// damagedBytes are those that are in no intact record.
	damagedBytes int
}

type streamState struct {
	header    // with no signal if none was read
	origin    uint32
	snapshots map[encode.SpanKey]stored
}

type batchState struct {
	stream uint32
	// count is its number of items, and items has those that are intact, by index.
	count    int
	items    map[int]stored
	released bool
}

// stored is an item with the number of its origin.
type stored struct {
	origin uint32
	data   []byte
}

// replay reads a log. The result refers to its bytes.
func replay(log []byte, s salt) *state {
	st := &state{streams: map[uint32]*streamState{}, batches: map[uint64]*batchState{}, origins: map[uint32]*encode.Origin{}, damagedBytes: len(log)}
	for kind, body := range records(log, s) {
		st.damagedBytes -= frameSize + 1 + len(body)
		st.apply(kind, &fields{rest: body})
	}
	return st
}

// apply ignores a record of an unknown kind, or one that is too short for its kind.
func (st *state) apply(kind byte, body *fields) {
	switch kind {
	case timeRecord:
		if nanos := body.uint64(); !body.short {
			st.lastWrite = time.Unix(0, int64(nanos))
		}
	case originRecord:
		if number, resource := body.uint32(), body.bytes(body.count()); !body.short {
			st.origins[number] = &encode.Origin{Resource: resource, Scope: body.rest}
		}
	case streamRecord:
		if h, origin := readHeader(body); !body.short {
			s := st.stream(h.id)
			s.header, s.origin = h, origin
		}
	case batchRecord:
		if id, stream, count := body.uint64(), body.uint32(), body.count(); !body.short {
			b := st.batch(id)
			b.stream, b.count = stream, max(b.count, count)
		}
	case releaseRecord:
		if id := body.uint64(); !body.short {
			st.batch(id).released = true
		}
	case itemRecord:
		if id, index, origin := body.uint64(), body.count(), body.uint32(); !body.short {
			b := st.batch(id)
			b.items[index], b.count = stored{origin, body.rest}, max(b.count, index+1)
		}
	case snapshotRecord:
		if stream, origin := body.uint32(), body.uint32(); !body.short {
			st.stream(stream).snapshots[encode.KeyIn(body.rest)] = stored{origin, body.rest}
		}
	case endRecord:
		if stream, key := body.uint32(), body.bytes(len(encode.SpanKey{})); !body.short {
			delete(st.stream(stream).snapshots, encode.SpanKey(key))
		}
	}
}

func (st *state) stream(id uint32) *streamState {
	if st.streams[id] == nil {
		st.streams[id] = &streamState{snapshots: map[encode.SpanKey]stored{}}
	}
	return st.streams[id]
}

func (st *state) batch(id uint64) *batchState {
	if st.batches[id] == nil {
		st.batches[id] = &batchState{items: map[int]stored{}}
	}
	return st.batches[id]
}

// unknownOrigin stands in for one of which both copies are damaged.
var unknownOrigin = new(encode.Origin)

func (st *state) part(item stored) encode.Part {
	return encode.Part{Origin: cmp.Or(st.origins[item.origin], unknownOrigin), Data: item.data}
}

// itemsOf returns the intact items of a batch, in order.
func (st *state) itemsOf(b *batchState) (parts []encode.Part) {
	for _, index := range slices.Sorted(maps.Keys(b.items)) {
		parts = append(parts, st.part(b.items[index]))
	}
	return parts
}

// openSpans returns the snapshots of a stream, but for those of spans that the log holds
// as ended. It has both forms if the record of the end is damaged or was never written.
func (st *state) openSpans(s *streamState) (parts []encode.Part) {
	if len(s.snapshots) == 0 {
		return nil
	}
	open := maps.Clone(s.snapshots)
	for _, b := range st.batches {
		if b.stream == s.id {
			for _, item := range b.items {
				delete(open, encode.KeyIn(item.data))
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(open), func(a, b encode.SpanKey) int { return slices.Compare(a[:], b[:]) }) {
		parts = append(parts, st.part(open[key]))
	}
	return parts
}
