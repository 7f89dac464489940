package encode

import (
	"encoding/binary"
	"iter"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field is a field number below 16, whose tag is a single byte.
type Field byte

func (f Field) tag(t protowire.Type) byte { return byte(f)<<3 | byte(t) }

// Begin opens a nested message, and returns the mark that End needs.
func Begin(b []byte, f Field) (_ []byte, mark int) {
	b = append(b, f.tag(protowire.BytesType), 0)
	return b, len(b)
}

// End closes a nested message. Its length was guessed to fit one byte, since
// moving the few that need more is cheaper than measuring them all first.
func End(b []byte, mark int) []byte {
	if n := len(b) - mark; n < 0x80 {
		b[mark-1] = byte(n)
		return b
	}
	return widen(b, mark)
}

// beginItem and endItem are Begin and End for a span or a log record, whose
// length usually takes two bytes.
func beginItem(b []byte) (_ []byte, mark int) {
	b = append(b, Field(2).tag(protowire.BytesType), 0, 0)
	return b, len(b)
}

func endItem(b []byte, mark int) []byte {
	if n := len(b) - mark; 1<<7 <= n && n < 1<<14 {
		b[mark-2], b[mark-1] = byte(n)|0x80, byte(n>>7)
		return b
	}
	return End(append(b[:mark-1], b[mark:]...), mark-1)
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
func appendRaw[T string | []byte](b []byte, f Field, v T) []byte {
	return append(binary.AppendUvarint(append(b, f.tag(protowire.BytesType)), uint64(len(v))), v...)
}

// appendString writes a string field unless it is empty. Protobuf forbids
// invalid UTF-8, and a receiver may refuse the whole request for it.
func appendString(b []byte, f Field, s string) []byte {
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
func appendVarint(b []byte, f Field, v uint64) []byte {
	return binary.AppendUvarint(append(b, f.tag(protowire.VarintType)), v)
}

// appendCount writes a uint32 or enum field unless it is zero.
func appendCount(b []byte, f Field, n int) []byte {
	if n <= 0 {
		return b
	}
	return appendVarint(b, f, min(uint64(n), math.MaxUint32))
}

func appendFixed32(b []byte, f Field, v uint32) []byte {
	return binary.LittleEndian.AppendUint32(append(b, f.tag(protowire.Fixed32Type)), v)
}

func appendFixed64(b []byte, f Field, v uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, f.tag(protowire.Fixed64Type)), v)
}

func appendDouble(b []byte, f Field, v float64) []byte {
	return appendFixed64(b, f, math.Float64bits(v))
}

// appendTime writes a timestamp. One that is not after 1970, such as the zero
// Time, is unknown to OTLP and is left out.
func appendTime(b []byte, f Field, t time.Time) []byte {
	if nanos := t.UnixNano(); nanos > 0 {
		return appendFixed64(b, f, uint64(nanos))
	}
	return b
}

// RawField is one field of an encoded message.
type RawField struct {
	Number protowire.Number
	Type   protowire.Type
	Whole  []byte // tag and value
	Bytes  []byte // the content, if it is length-delimited
	Varint uint64 // the value, if it is a varint
}

// Fields yields the fields of message, up to the first malformed one.
func Fields(message []byte) iter.Seq[RawField] {
	return func(yield func(RawField) bool) {
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			f := RawField{Number: number, Type: kind, Whole: message[:size]}
			_, _, tagSize := protowire.ConsumeTag(message)
			switch kind {
			case protowire.BytesType:
				f.Bytes, _ = protowire.ConsumeBytes(f.Whole[tagSize:])
			case protowire.VarintType:
				f.Varint, _ = protowire.ConsumeVarint(f.Whole[tagSize:])
			}
			if !yield(f) {
				return
			}
			message = message[size:]
		}
	}
}
