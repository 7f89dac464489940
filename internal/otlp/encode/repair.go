package encode

import (
	"unicode/utf8"
)

// Repair returns a checked request as backends want it. Invalid UTF-8, for which
// a strict one would refuse it all, is treated as the encoders here treat it.
// Scopes in their former field move to the present one.
func (s *Signal) Repair(request []byte, c Checked) []byte {
	if c.RepairedSize == 0 {
		return request
	}
	return s.schema.repair(make([]byte, 0, c.RepairedSize), request)
}

// RepairUTF8 is Repair for a request that pdata has encoded.
func (s *Signal) RepairUTF8(request []byte) []byte {
	c, err := s.Check(request)
	if err != nil { // it is nested deeply, which is for the backend to judge
		c.RepairedSize = len(request)
	}
	return s.Repair(request, c)
}

func (s *schema) repair(b, message []byte) []byte {
	hasScopes := s.former != nil && count(message, scopesField) > 0
	for f := range fields(message) {
		m := s.member(f.number)
		if m != nil && m == s.former {
			if hasScopes {
				continue
			}
			m = s.member(scopesField)
		}
		var mark int
		switch {
		case m != nil && m.kind == messageKind:
			b, mark = begin(b, field(m.number))
			b = end(m.message.repair(b, f.bytes), mark)
		case m == nil || m.kind != stringKind || utf8.Valid(f.bytes):
			b = append(b, f.whole...)
		case s == anyValueSchema:
			b = appendRaw(b, bytesValue, f.bytes)
		default:
			b, mark = begin(b, field(m.number))
			b = end(appendValid(b, f.bytes), mark)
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
