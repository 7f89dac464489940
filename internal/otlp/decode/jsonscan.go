package decode

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A scanner reads JSON that is known to be valid, and so checks nothing. Unlike
// json.Decoder it allocates nothing and copies nothing.
type scanner struct{ rest []byte }

// peek returns the first byte of the next token. It passes over the separators,
// which valid JSON does not need read.
func (s *scanner) peek() byte {
	for s.rest[0] <= ' ' || s.rest[0] == ',' || s.rest[0] == ':' {
		s.rest = s.rest[1:]
	}
	return s.rest[0]
}

// take reads the next token if it is that bracket or brace.
func (s *scanner) take(delimiter byte) bool {
	if s.peek() != delimiter {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// scalar reads a number, a literal, or a string, which it returns without its
// quotes but with its escapes.
func (s *scanner) scalar() (token []byte) {
	if !s.take('"') {
		n := bytes.IndexAny(s.rest, ",]} \t\r\n")
		token, s.rest = s.rest[:n], s.rest[n:]
		return token
	}
	n := 0
	for ; s.rest[n] != '"'; n++ {
		if s.rest[n] == '\\' {
			n++
		}
	}
	token, s.rest = s.rest[:n], s.rest[n+1:]
	return token
}

// skip reads a value of any type.
func (s *scanner) skip() {
	for depth := 0; ; {
		switch {
		case s.take('{'), s.take('['):
			depth++
		case s.take('}'), s.take(']'):
			depth--
		default:
			s.scalar()
		}
		if depth == 0 {
			return
		}
	}
}

// describe names the type of the next value, for a message.
func (s *scanner) describe() string {
	switch s.peek() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "a number"
}

// unescaped returns what a token stands for.
func unescaped(token []byte) []byte {
	if bytes.IndexByte(token, '\\') < 0 {
		return token
	}
	return appendUnescaped(make([]byte, 0, len(token)), token)
}

func appendUnescaped(b, token []byte) []byte {
	for {
		plain, escape, found := bytes.Cut(token, []byte{'\\'})
		b = append(b, plain...)
		if !found {
			return b
		}
		if escape[0] != 'u' {
			b, token = append(b, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, escape[0])]), escape[1:]
			continue
		}
		r := hexRune(escape[1:5])
		token = escape[5:]
		if bytes.HasPrefix(token, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexRune(token[2:6])); pair != utf8.RuneError {
				r, token = pair, token[6:]
			}
		}
		b = utf8.AppendRune(b, r) // half a pair becomes U+FFFD
	}
}

func hexRune(digits []byte) rune {
	r, _ := strconv.ParseUint(string(digits), 16, 16) // the JSON is valid
	return rune(r)
}
