package decode

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// value writes what follows a field's tag and length.
func (w jsonWriter) value(m *member, value []byte) {
	switch m.kind {
	case messageKind:
		w.object(m.message, value)
	case stringKind:
		w.char('"')
		w.escaped(value)
		w.char('"')
	case bytesKind:
		w.char('"')
		for piece := range slices.Chunk(value, 3*256) { // whole groups, so that only the last is padded
			w.write(base64.StdEncoding.AppendEncode(w.out.AvailableBuffer(), piece))
		}
		w.char('"')
	case traceIDKind, spanIDKind:
		w.write(append(hex.AppendEncode(append(w.out.AvailableBuffer(), '"'), value), '"'))
	default:
		w.write(appendNumber(w.out.AvailableBuffer(), m.kind, bitsOf(m.wire, value)))
	}
}

// escapes holds what stands for each byte that a JSON string cannot have.
var escapes = func() (all [256]string) {
	for c := range ' ' {
		all[c] = fmt.Sprintf(`\u%04x`, c)
	}
	all['"'], all['\\'], all['\n'], all['\r'], all['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	return all
}()

func (w jsonWriter) escaped(text []byte) {
	from := 0
	for i, c := range text {
		if escapes[c] != "" {
			w.write(text[from:i])
			w.text(escapes[c])
			from = i + 1
		}
	}
	w.write(text[from:])
}

func bitsOf(wire protowire.Type, value []byte) (bits uint64) {
	switch wire {
	case protowire.Fixed32Type:
		short, _ := protowire.ConsumeFixed32(value)
		bits = uint64(short)
	case protowire.Fixed64Type:
		bits, _ = protowire.ConsumeFixed64(value)
	default:
		bits, _ = protowire.ConsumeVarint(value)
	}
	return bits
}

// appendNumber quotes integers of 64 bits, which a JavaScript number cannot hold.
func appendNumber(b []byte, k kind, bits uint64) []byte {
	switch k {
	case boolKind:
		return strconv.AppendBool(b, bits != 0)
	case int32Kind:
		return strconv.AppendInt(b, int64(int32(bits)), 10)
	case sint32Kind:
		return strconv.AppendInt(b, protowire.DecodeZigZag(bits&math.MaxUint32), 10)
	case uint32Kind, fixed32Kind:
		return strconv.AppendUint(b, bits&math.MaxUint32, 10)
	case int64Kind, sfixed64Kind:
		return append(strconv.AppendInt(append(b, '"'), int64(bits), 10), '"')
	case doubleKind:
		return appendDouble(b, math.Float64frombits(bits))
	}
	return append(strconv.AppendUint(append(b, '"'), bits, 10), '"')
}

// appendDouble uses an exponent where JavaScript does.
func appendDouble(b []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(b, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(b, `"-Infinity"`...)
	case f != 0 && size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}
