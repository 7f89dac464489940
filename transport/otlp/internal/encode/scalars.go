package encode

import (
	"encoding/binary"
	"math"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/protobuf/encoding/protowire"
)

// maxShortText is how long a key and its text may be together, if every length
// in their attribute is to fit one byte.
const maxShortText = 112

// A window is spare room at the end of a buffer. It is so large that a word at
// any one-byte offset needs no bounds check.
type window [math.MaxUint8 + 32]byte

// appendAttributes is where most of the time goes. The usual attribute is a short
// scalar, all ASCII, and that one is written straight into place.
func appendAttributes(b []byte, f field, attrs []attribute.KeyValue) []byte {
	const keyTag, valueTag = 1<<3 | byte(protowire.BytesType), 2<<3 | byte(protowire.BytesType)
	for i := range attrs {
		attr := &attrs[i]
		key, text := string(attr.Key), attr.Value.AsString()
		if len(key)+len(text) > maxShortText {
			b = appendAttribute(b, f, attr)
			continue
		}
		b = slices.Grow(b, len(window{}))
		w := (*window)(b[len(b):cap(b)])
		usual := w.copyASCII(4, key)
		at := 4 + byte(len(key)) // where the value begins
		var size byte            // of the value
		switch attr.Value.Type() {
		case attribute.STRING:
			size, usual = 2+byte(len(text)), usual && w.copyASCII(at+4, text)
			w.put(at, valueTag, size, stringValue.tag(protowire.BytesType), byte(len(text)))
		case attribute.INT64:
			w.put(at, valueTag, 0, intValue.tag(protowire.VarintType), 0)
			size = 1 + byte(binary.PutUvarint(w[at+3:], uint64(attr.Value.AsInt64())))
			w[at+1] = size
		case attribute.BOOL:
			size = 2
			w.put(at, valueTag, size, boolValue.tag(protowire.VarintType), byte(protowire.EncodeBool(attr.Value.AsBool())))
		case attribute.FLOAT64:
			size = 9
			w.put(at, valueTag, size, doubleValue.tag(protowire.Fixed64Type), 0)
			binary.LittleEndian.PutUint64(w[at+3:], math.Float64bits(attr.Value.AsFloat64()))
		default:
			usual = false
		}
		if !usual {
			b = appendAttribute(b, f, attr)
			continue
		}
		w.put(0, f.tag(protowire.BytesType), at+size, keyTag, byte(len(key)))
		b = b[:len(b)+2+int(at+size)]
	}
	return b
}

func (w *window) put(at, b0, b1, b2, b3 byte) {
	binary.LittleEndian.PutUint32(w[at:], uint32(b0)|uint32(b1)<<8|uint32(b2)<<16|uint32(b3)<<24)
}

// copyASCII copies a short string, and reports whether it was all ASCII.
func (w *window) copyASCII(at byte, s string) bool {
	var bits uint64
	if len(s) < 8 {
		for i := range len(s) {
			w[at+byte(i)] = s[i]
			bits |= uint64(s[i])
		}
		return bits&highBits == 0
	}
	for ; len(s) > 16; s, at = s[8:], at+8 {
		bits |= w.copyWord(at, s)
	}
	bits |= w.copyWord(at, s) | w.copyWord(at+byte(len(s)-8), s[len(s)-8:]) // these two may overlap
	return bits&highBits == 0
}

func (w *window) copyWord(at byte, s string) uint64 {
	word := wordOf(s)
	binary.LittleEndian.PutUint64(w[at:], word)
	return word
}
