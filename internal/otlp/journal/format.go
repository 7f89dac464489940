package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spare"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A record is the magic, a checksum, the length of the rest, its kind and its body. Every
// later release must read this format: testdata holds a sample.
const (
	magic     = "HFJ1"
	frameSize = len(magic) + 4 + 4
)

// The kinds of record. The first five are a write's index, which comes both before and
// after its other records. So damage to one record costs at most one item, and a write
// that is cut short has said how many items it had.
const (
	timeRecord     = 'T'
	originRecord   = 'O'
	streamRecord   = 'S'
	batchRecord    = 'B'
	releaseRecord  = 'R'
	itemRecord     = 'I'
	snapshotRecord = 'U'
	endRecord      = 'E'
)

// The flags of a stream.
const (
	logsFlag = 1 << iota
	sharedFlag
	crashOutputFlag
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	bigEndian  = binary.BigEndian

	buffers spare.Pool[[]byte]
)

// A salt starts the checksums of one journal. It comes from the journal's random name, so
// that a record quoted inside an item is never taken for one of the journal's own.
type salt uint32

func saltOf(run string) salt { return salt(crc32.Checksum([]byte(run), castagnoli)) }

func (s salt) sum(b []byte) uint32 { return crc32.Update(uint32(s), castagnoli, b) }

// An update is what one write says.
type update struct {
	time time.Time
	// whole says that it begins a file, and so holds the whole state.
	whole    bool
	streams  []streamUpdate
	runs     []run
	released []uint64
}

type streamUpdate struct {
	header
	origin    *encode.Origin // nil if it has had no item
	snapshots []encode.Part
	ended     []encode.SpanKey
}

// A header describes a stream.
type header struct {
	id                  uint32
	signal              *encode.Signal
	shared, crashOutput bool
	identity            spool.Identity
	// open is the number of its snapshots.
	open int
}

// A run is the items of a batch from the index first on.
type run struct {
	batch  uint64
	stream uint32
	first  int
	parts  []encode.Part
}

// An encoder turns the updates of a file into records.
type encoder struct {
	salt salt
	// numbers has the origins that the file holds, from 1.
	numbers map[*encode.Origin]uint32
	// index is that of the write in hand.
	index []byte
}

// encode returns a buffer from buffers.
func (e *encoder) encode(u *update, s salt) []byte {
	if u.whole {
		e.numbers = map[*encode.Origin]uint32{}
	}
	e.salt, e.index = s, e.index[:0]
	e.encodeIndex(u)
	b, _ := buffers.Get()
	b = append(b[:0], e.index...)
	for _, r := range u.runs {
		b = e.appendItems(b, &r)
	}
	for _, s := range u.streams {
		for _, p := range s.snapshots {
			b = e.end(append(appendNumbers(begin(b, snapshotRecord), s.id, e.numbers[p.Origin]), p.Data...), len(b))
		}
		// These follow the items, so that a write cut short leaves one form of each span.
		for _, key := range s.ended {
			b = e.end(append(appendNumbers(begin(b, endRecord), s.id), key[:]...), len(b))
		}
	}
	return append(b, e.index...)
}

func (e *encoder) encodeIndex(u *update) {
	e.addToIndex(bigEndian.AppendUint64(begin(e.index, timeRecord), uint64(u.time.UnixNano())))
	for _, s := range u.streams {
		e.addOrigin(s.origin)
		for _, p := range s.snapshots {
			e.addOrigin(p.Origin)
		}
		e.addToIndex(s.appendTo(begin(e.index, streamRecord), e.numbers[s.origin]))
	}
	for _, r := range u.runs {
		for i, p := range r.parts {
			if i == 0 || p.Origin != r.parts[i-1].Origin {
				e.addOrigin(p.Origin)
			}
		}
		e.addToIndex(appendNumbers(bigEndian.AppendUint64(begin(e.index, batchRecord), r.batch), r.stream, uint32(r.first+len(r.parts))))
	}
	for _, batch := range u.released {
		e.addToIndex(bigEndian.AppendUint64(begin(e.index, releaseRecord), batch))
	}
}

// addToIndex takes the index with one more record, which it ends.
func (e *encoder) addToIndex(longer []byte) { e.index = e.end(longer, len(e.index)) }

func (e *encoder) addOrigin(o *encode.Origin) {
	if o == nil || e.numbers[o] != 0 {
		return
	}
	e.numbers[o] = uint32(len(e.numbers) + 1)
	b := appendNumbers(begin(e.index, originRecord), e.numbers[o], uint32(len(o.Resource)))
	e.addToIndex(append(append(b, o.Resource...), o.Scope...))
}

func (e *encoder) appendItems(b []byte, r *run) []byte {
	var origin *encode.Origin
	var number uint32
	for i, p := range r.parts {
		if p.Origin != origin {
			origin, number = p.Origin, e.numbers[p.Origin]
		}
		record := appendNumbers(bigEndian.AppendUint64(begin(b, itemRecord), r.batch), uint32(r.first+i), number)
		b = e.end(append(record, p.Data...), len(b))
	}
	return b
}

func (h *header) appendTo(b []byte, origin uint32) []byte {
	var flags uint32
	if h.signal == encode.Logs {
		flags |= logsFlag
	}
	if h.shared {
		flags |= sharedFlag
	}
	if h.crashOutput {
		flags |= crashOutputFlag
	}
	b = append(appendNumbers(b, h.id, origin, uint32(h.open), flags), h.identity.Mark[:]...)
	terms := h.identity.Terms
	return bigEndian.AppendUint64(bigEndian.AppendUint64(bigEndian.AppendUint64(b, terms.Tenant), terms.Owner), uint64(terms.MaxAge))
}

func readHeader(body *fields) (h header, origin uint32) {
	h.id, origin, h.open = body.uint32(), body.uint32(), body.count()
	flags := body.uint32()
	h.signal, h.shared, h.crashOutput = encode.Traces, flags&sharedFlag != 0, flags&crashOutputFlag != 0
	if flags&logsFlag != 0 {
		h.signal = encode.Logs
	}
	copy(h.identity.Mark[:], body.bytes(len(h.identity.Mark)))
	h.identity.Terms = spool.Terms{Tenant: body.uint64(), Owner: body.uint64(), MaxAge: time.Duration(body.uint64())}
	return h, origin
}

func begin(b []byte, kind byte) []byte {
	return append(append(b, magic+"\x00\x00\x00\x00\x00\x00\x00\x00"...), kind)
}

// end fills in the frame of the record that begins at start.
func (e *encoder) end(b []byte, start int) []byte {
	record := b[start:]
	bigEndian.PutUint32(record[8:], uint32(len(record)-frameSize))
	bigEndian.PutUint32(record[4:], e.salt.sum(record[8:]))
	return b
}

func appendNumbers(b []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		b = bigEndian.AppendUint32(b, n)
	}
	return b
}

// records yields the kind and body of each intact record. After a damaged one it searches
// for the next.
func records(file []byte, s salt) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for {
			start := bytes.Index(file, []byte(magic))
			if start < 0 || len(file)-start <= frameSize {
				return
			}
			file = file[start:]
			size := int64(frameSize) + int64(bigEndian.Uint32(file[8:]))
			if size == int64(frameSize) || size > int64(len(file)) || s.sum(file[8:size]) != bigEndian.Uint32(file[4:]) {
				file = file[len(magic):]
				continue
			}
			if !yield(file[frameSize], file[frameSize+1:size]) {
				return
			}
			file = file[size:]
		}
	}
}

// fields reads a record's body. Beyond its end it returns zeros, and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) bytes(n int) (b []byte) {
	if n > len(f.rest) {
		f.short = true
		return make([]byte, min(n, 8))
	}
	b, f.rest = f.rest[:n], f.rest[n:]
	return b
}

func (f *fields) uint32() uint32 { return bigEndian.Uint32(f.bytes(4)) }

func (f *fields) uint64() uint64 { return bigEndian.Uint64(f.bytes(8)) }

// count reads a size or a number of items, which is never near the bound.
func (f *fields) count() int { return int(min(f.uint32(), 1<<28)) }
