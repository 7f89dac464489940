// Package decode reads the OTLP that others have encoded. It checks and repairs a
// protobuf request, rewrites one from JSON or to it, and reads a backend's response.
// It builds no tree of messages.
package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// maxDepth is the nesting at which protobuf's C++ and Java decoders give up. pdata
// allows a few levels more.
const maxDepth = 100

var (
	errTooDeep  = fmt.Errorf("messages are nested to a depth of over %d", maxDepth)
	errCutShort = errors.New("a field is cut short, or its varint is too long")
	errGroup    = errors.New("a field is a group, or has no valid wire type")
	errTwoKinds = errors.New("a metric has data twice")
)

// A fieldError says where in a request something is wrong.
type fieldError struct {
	cause error
	path  string
}

func (e *fieldError) Error() string { return e.cause.Error() + ", in " + e.path }
func (e *fieldError) Unwrap() error { return e.cause }

// within adds an outer field to the path of err. The index is for one that is
// repeated.
func within(m *member, index int, err error) error {
	step := m.name
	if m.repeated && index >= 0 {
		step = fmt.Sprintf("%s[%d]", step, index)
	}
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{inner.cause, step + "." + inner.path}
	}
	return &fieldError{err, step}
}

// Checked is what Check has learned of a request.
type Checked struct {
	// Items is the number of spans, data points or log records.
	Items int
	// Messages is the number of nested messages, each of which costs a decoder
	// memory however few bytes it has.
	Messages int
	// RepairedSize is zero unless the request needs Repair, and is then about the
	// most that it will have afterwards.
	RepairedSize int
}

// Check validates and counts a protobuf request without decoding it. A request
// that passes, and is repaired if it needs to be, can be sliced and merged, and
// is one that pdata and protobuf's own decoders accept.
func Check(signal *encode.Signal, request []byte) (Checked, error) {
	var c checker
	err := c.message(schemas[signal], request, 0)
	if c.growth > 0 {
		c.RepairedSize = len(request) + c.growth
	}
	return c.Checked, err
}

type checker struct {
	Checked
	// growth is what repairs may add, and at least 1 if any is needed.
	growth int
}

// message is the relay's inner loop. It reads one-byte tags and lengths, which
// nearly all are, without a call.
func (c *checker) message(s *schema, whole []byte, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	var hasData, hasScopes bool
	var formerItems int
	for b := whole; len(b) > 0; {
		at, tag, n := len(whole)-len(b), uint64(b[0]), 1
		if tag >= 0x80 {
			tag, n = protowire.ConsumeVarint(b)
			if n < 0 {
				return errCutShort
			}
		}
		if tag < 1<<3 || tag>>3 > uint64(protowire.MaxValidNumber) {
			return fmt.Errorf("%d is not a field's number", tag>>3)
		}
		b = b[n:]
		number, wire := protowire.Number(tag>>3), protowire.Type(tag&7)

		var content []byte
		switch wire {
		case protowire.BytesType:
			if len(b) > 0 && b[0] < 0x80 && int(b[0]) < len(b) {
				n = 1 + int(b[0])
				content = b[1:n]
			} else {
				content, n = protowire.ConsumeBytes(b)
			}
		case protowire.VarintType:
			_, n = protowire.ConsumeVarint(b)
		case protowire.Fixed64Type:
			n = 8
		case protowire.Fixed32Type:
			n = 4
		default:
			return errGroup
		}
		if n < 0 || n > len(b) {
			return errCutShort
		}
		b = b[n:]

		var err error
		m := s.member(number)
		switch {
		case m == nil: // of a later version, and passed on
		case wire != m.wire:
			err = checkPacked(m, wire, content)
		case m.kind == stringKind:
			if !isText(content) {
				c.growth += len(content) + 4 // at worst every other byte becomes three
			}
		case m.message == keyValueSchema && depth+2 < maxDepth && isPlainAttribute(content):
			more, rest := skipPlainAttributes(b, tag)
			c.Messages, b = c.Messages+2*(1+more), rest
		case m.kind == messageKind:
			if m.exclusive && hasData {
				return errTwoKinds
			}
			before := c.Items
			hasData, hasScopes = hasData || m.exclusive, hasScopes || number == scopesField
			c.Messages++
			if m.message.item {
				c.Items++
			}
			if err = c.message(m.message, content, depth+1); m == s.former {
				formerItems += c.Items - before
				c.growth++
			}
		case (m.kind == traceIDKind || m.kind == spanIDKind) && len(content) > 0:
			err = checkID(m.kind, len(content))
		}
		if err != nil {
			return within(m, count(whole[:at], number), err)
		}
	}
	if hasScopes { // then the former field holds a copy, for old receivers
		c.Items -= formerItems
	}
	return nil
}

// skipPlainAttributes counts the fields with that tag at the start of b that are plain attributes.
func skipPlainAttributes(b []byte, tag uint64) (n int, rest []byte) {
	for ; len(b) > 2 && uint64(b[0]) == tag && tag < 0x80; n++ {
		end := 2 + int(b[1])
		if end > len(b) || !isPlainAttribute(b[2:end]) {
			break
		}
		b = b[end:]
	}
	return n, b
}

// isPlainAttribute recognizes, in one step, a short and valid key with a scalar
// value. Most of a request is those.
func isPlainAttribute(b []byte) bool {
	const keyTag, valueTag = 1<<3 | 2, 2<<3 | 2
	const stringTag, boolTag, intTag, doubleTag = 1<<3 | 2, 2 << 3, 3 << 3, 4<<3 | 1 // of an AnyValue
	if len(b) < 6 || len(b) >= utf8.RuneSelf || b[0] != keyTag || int(b[1])+6 > len(b) {
		return false
	}
	key, rest := b[2:2+b[1]], b[2+b[1]:]
	if rest[0] != valueTag || int(rest[1]) != len(rest)-2 {
		return false
	}
	switch value := rest[3:]; rest[2] {
	case stringTag:
		// The tags and lengths between the two strings are ASCII.
		return int(value[0]) == len(value)-1 && isText(b)
	case boolTag, intTag:
		_, n := protowire.ConsumeVarint(value)
		return n == len(value) && isText(key)
	case doubleTag:
		return len(value) == 8 && isText(key)
	}
	return false
}

// isText is utf8.Valid, but faster for short ASCII: its last word overlaps the one before,
// so no byte is read alone.
func isText(b []byte) bool {
	const word, highBits = 8, 0x8080808080808080
	if len(b) < word {
		return utf8.Valid(b)
	}
	all := binary.LittleEndian.Uint64(b[len(b)-word:])
	for rest := b; len(rest) > word; rest = rest[word:] {
		all |= binary.LittleEndian.Uint64(rest)
	}
	return all&highBits == 0 || utf8.Valid(b)
}

func checkID(k kind, size int) error {
	if size != k.idSize() {
		return fmt.Errorf("the ID has a length of %d bytes, and must have %d", size, k.idSize())
	}
	return nil
}

// checkPacked checks a field that does not have the wire type of its kind, as
// only a packed list of numbers may.
func checkPacked(m *member, wire protowire.Type, content []byte) error {
	if !m.repeated || wire != protowire.BytesType {
		return fmt.Errorf("want wire type %d, got %d", m.wire, wire)
	}
	for len(content) > 0 {
		n := protowire.ConsumeFieldValue(m.number, m.wire, content)
		if n < 0 {
			return errCutShort
		}
		content = content[n:]
	}
	return nil
}

// count returns how many fields of message have that number.
func count(message []byte, number protowire.Number) (n int) {
	for f := range encode.Fields(message) {
		if f.Number == number {
			n++
		}
	}
	return n
}
