package decode

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// Repair returns a checked request as backends want it. Invalid UTF-8, for which
// a strict one would refuse it all, is treated as package encode treats it.
// Scopes in their former field move to the present one.
func Repair(signal *encode.Signal, request []byte, c Checked) []byte {
	if c.RepairedSize == 0 {
		return request
	}
	return schemas[signal].repair(make([]byte, 0, c.RepairedSize), request)
}

// RepairUTF8 is Repair for a request that pdata has encoded.
func RepairUTF8(signal *encode.Signal, request []byte) []byte {
	c, err := Check(signal, request)
	if err != nil { // it is nested deeply, which is for the backend to judge
		c.RepairedSize = len(request)
	}
	return Repair(signal, request, c)
}

func (s *schema) repair(b, message []byte) []byte {
	hasScopes := s.former != nil && count(message, scopesField) > 0
	for f := range encode.Fields(message) {
		m := s.member(f.Number)
		if m != nil && m == s.former {
			if hasScopes {
				continue
			}
			m = s.member(scopesField)
		}
		var mark int
		switch {
		case m != nil && m.kind == messageKind:
			b, mark = encode.Begin(b, encode.Field(m.number))
			b = encode.End(m.message.repair(b, f.Bytes), mark)
		case m == nil || m.kind != stringKind || utf8.Valid(f.Bytes):
			b = append(b, f.Whole...)
		case s == anyValueSchema:
			b = protowire.AppendBytes(protowire.AppendTag(b, s.byName["bytesValue"].number, protowire.BytesType), f.Bytes)
		default:
			b, mark = encode.Begin(b, encode.Field(m.number))
			b = encode.End(appendValid(b, f.Bytes), mark)
		}
	}
	return b
}

// appendValid is strings.ToValidUTF8 without the copies, since text may be large.
func appendValid(b, text []byte) []byte {
	for replacing := false; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		invalid := r == utf8.RuneError && size == 1
		if !invalid || !replacing {
			b = utf8.AppendRune(b, r)
		}
		replacing, text = invalid, text[size:]
	}
	return b
}
