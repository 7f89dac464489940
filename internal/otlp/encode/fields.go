package encode

import (
	"encoding/binary"
	"iter"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is a field number below 16, whose tag is a single byte.
type field byte

func (f field) tag(t protowire.Type) byte { return byte(f)<<3 | byte(t) }

// begin opens a nested message, and returns the mark that end needs.
func begin(b []byte, f field) (_ []byte, mark int) {
	b = append(b, f.tag(protowire.BytesType), 0)
	return b, len(b)
}

// end closes a nested message. Its length was guessed to fit one byte, since
// moving the few that need more is cheaper than measuring them all first.
func end(b []byte, mark int) []byte {
	if n := len(b) - mark; n < 0x80 {
		b[mark-1] = byte(n)
		return b
	}
	return widen(b, mark)
}

// beginItem and endItem are begin and end for a span or a log record, whose
// length usually takes two bytes.
func beginItem(b []byte) (_ []byte, mark int) {
	b = append(b, field(2).tag(protowire.BytesType), 0, 0)
	return b, len(b)
}

func endItem(b []byte, mark int) []byte {
	if n := len(b) - mark; 1<<7 <= n && n < 1<<14 {
		b[mark-2], b[mark-1] = byte(n)|0x80, byte(n>>7)
		return b
	}
	return end(append(b[:mark-1], b[mark:]...), mark-1)
}

func widen(b []byte, mark int) []byte {
	n := len(b) - mark
	extra := protowire.SizeVarint(uint64(n)) - 1
	b = append(b, "\x00\x00\x00\x00\x00\x00\x00\x00\x00"[:extra]...)
	copy(b[mark+extra:], b[mark:mark+n])
	binary.PutUvarint(b[mark-1:], uint64(n))
	return b
}

// appendRaw writes a length-delimited field, even an empty one.
func appendRaw[T string | []byte](b []byte, f field, v T) []byte {
	return append(binary.AppendUvarint(append(b, f.tag(protowire.BytesType)), uint64(len(v))), v...)
}

// appendString writes a string field unless it is empty. Protobuf forbids
// invalid UTF-8, and a receiver may refuse the whole request for it.
func appendString(b []byte, f field, s string) []byte {
	if s == "" {
		return b
	}
	if !isASCII(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return appendRaw(b, f, s)
}

// isASCII is quicker than utf8.ValidString on short strings, whose tails that
// reads byte by byte.
func isASCII(s string) bool {
	var bits uint64
	if len(s) < 8 {
		for i := range len(s) {
			bits |= uint64(s[i])
		}
	} else {
		bits = binary.LittleEndian.Uint64([]byte(s[len(s)-8:]))
		for ; len(s) > 8; s = s[8:] {
			bits |= binary.LittleEndian.Uint64([]byte(s[:8]))
		}
	}
	return bits&0x8080808080808080 == 0
}

// appendVarint writes an integer field, even a zero.
func appendVarint(b []byte, f field, v uint64) []byte {
	return binary.AppendUvarint(append(b, f.tag(protowire.VarintType)), v)
}

// appendCount writes a uint32 or enum field unless it is zero.
func appendCount(b []byte, f field, n int) []byte {
	if n <= 0 {
		return b
	}
	return appendVarint(b, f, min(uint64(n), math.MaxUint32))
}

func appendFixed32(b []byte, f field, v uint32) []byte {
	return binary.LittleEndian.AppendUint32(append(b, f.tag(protowire.Fixed32Type)), v)
}

func appendFixed64(b []byte, f field, v uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, f.tag(protowire.Fixed64Type)), v)
}

func appendDouble(b []byte, f field, v float64) []byte {
	return appendFixed64(b, f, math.Float64bits(v))
}

// appendTime writes a timestamp. One that is not after 1970, such as the zero
// Time, is unknown to OTLP and is left out.
func appendTime(b []byte, f field, t time.Time) []byte {
	if nanos := t.UnixNano(); nanos > 0 {
		return appendFixed64(b, f, uint64(nanos))
	}
	return b
}

// rawField is one field of an encoded message.
type rawField struct {
	number protowire.Number
	kind   protowire.Type
	whole  []byte // tag and value
	bytes  []byte // the content, if it is length-delimited
	varint uint64 // the value, if it is a varint
}

// fields yields the fields of message, up to the first malformed one.
func fields(message []byte) iter.Seq[rawField] {
	return func(yield func(rawField) bool) {
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			f := rawField{number: number, kind: kind, whole: message[:size]}
			_, _, tagSize := protowire.ConsumeTag(message)
			switch kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(f.whole[tagSize:])
			case protowire.VarintType:
				f.varint, _ = protowire.ConsumeVarint(f.whole[tagSize:])
			}
			if !yield(f) {
				return
			}
			message = message[size:]
		}
	}
}
