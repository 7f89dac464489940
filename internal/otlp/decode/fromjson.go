package decode

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// ErrOverLimit means that a request is larger as protobuf than was allowed.
var ErrOverLimit = errors.New("the request is too large as protobuf")

// longestKey is how much of an unknown key a warning quotes.
const longestKey = 64

// Ignored tells of the unknown keys in JSON that are likely to be mistakes.
type Ignored struct {
	// Foreign says that there was one at the top, as when a request goes to another
	// signal's path.
	Foreign bool
	// Value is nil, or names the first that stands where a value is missing.
	Value error
}

// FromJSON rewrites an OTLP/JSON request as at most limit bytes of protobuf, with
// no tree in between. It takes all that protobuf's JSON mapping allows, and the
// names from before OTLP 0.15. Unknown fields are left out.
func FromJSON(signal *encode.Signal, text []byte, limit int) (request []byte, _ Ignored, err error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err := checkSyntax(text); err != nil {
		return nil, Ignored{}, err
	}
	t := transcoder{scanner: scanner{text}, out: encode.Buffer(min(len(text)/2, limit)), limit: limit}
	if t.peek() == 'n' {
		return nil, Ignored{}, nil
	}
	if err := t.object(schemas[signal], 0); err != nil {
		return nil, Ignored{}, err
	}
	return t.out, t.ignored, nil
}

type transcoder struct {
	scanner
	out     []byte
	limit   int
	ignored Ignored
}

func (t *transcoder) mismatch(want string) error {
	return fmt.Errorf("want %s, got %s", want, t.describe())
}

func (t *transcoder) object(s *schema, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	if !t.take('{') {
		return t.mismatch("an object")
	}
	var unknown []byte
	var filled bool
	for !t.take('}') {
		key := unescaped(t.scalar())
		switch m := s.byName[string(key)]; {
		case t.peek() == 'n': // null means that the field is not set
			t.skip()
		case m == nil:
			unknown = key
			t.skip()
		default:
			filled = filled || m.isValue() || !s.hasValue
			if err := t.member(m, depth); err != nil {
				return err
			}
		}
	}
	switch {
	case unknown == nil:
	case depth == 0:
		t.ignored.Foreign = true
	case !filled && t.ignored.Value == nil:
		t.ignored.Value = fmt.Errorf("the unknown key %q is ignored, which leaves no value", unknown[:min(len(unknown), longestKey)])
	}
	return nil
}

// member writes the value of m, and adds m to the path of an error or a new warning.
func (t *transcoder) member(m *member, depth int) (err error) {
	index, warned := 0, t.ignored.Value != nil
	if m.repeated {
		index, err = t.array(m, depth)
	} else {
		err = t.field(m, depth)
	}
	if err != nil {
		return within(m, index, err)
	}
	if !warned && t.ignored.Value != nil {
		t.ignored.Value = within(m, -1, t.ignored.Value)
	}
	return nil
}

// array returns the index at which it failed, or -1 if there is no array.
func (t *transcoder) array(m *member, depth int) (index int, err error) {
	if !t.take('[') {
		return -1, t.mismatch("an array")
	}
	element, mark := t.field, 0
	if m.wire != protowire.BytesType { // numbers are packed
		element = t.value
		t.out, mark = encode.Begin(t.out, encode.Field(m.number))
	}
	for ; !t.take(']'); index++ {
		if err := element(m, depth); err != nil {
			return index, err
		}
	}
	if mark > 0 {
		t.out = encode.End(t.out, mark)
	}
	return 0, nil
}

func (t *transcoder) field(m *member, depth int) error {
	before, value := len(t.out), t.scanner
	t.out = protowire.AppendTag(t.out, m.number, m.wire)
	err := t.value(m, depth)
	// JavaScript's SDK calls every whole number an intValue, even 1e21.
	if m.kind == int64Kind && errors.Is(err, errOutOfRange) {
		t.out, t.scanner = t.out[:before], value
		return t.field(anyValueSchema.byName["doubleValue"], depth)
	}
	return err
}

// value writes the next value without a tag.
func (t *transcoder) value(m *member, depth int) (err error) {
	if m.wire == protowire.BytesType {
		t.out = append(t.out, 0)
		mark := len(t.out)
		if err = t.content(m, depth); err == nil {
			t.out = encode.End(t.out, mark)
		}
	} else {
		var bits uint64
		switch bits, err = t.number(m); m.wire {
		case protowire.Fixed32Type:
			t.out = protowire.AppendFixed32(t.out, uint32(bits))
		case protowire.Fixed64Type:
			t.out = protowire.AppendFixed64(t.out, bits)
		default:
			t.out = protowire.AppendVarint(t.out, bits)
		}
	}
	if err == nil && len(t.out) > t.limit {
		return ErrOverLimit
	}
	return err
}

// content writes a length-delimited value without its length.
func (t *transcoder) content(m *member, depth int) (err error) {
	switch {
	case m.message == anyValueSchema && t.peek() == 'n': // an empty place in an array
		t.skip()
	case m.kind == messageKind:
		err = t.object(m.message, depth+1)
	case t.peek() != '"':
		err = t.mismatch("a string")
	case m.kind == stringKind:
		t.out = appendUnescaped(t.out, t.scalar())
	case m.kind == bytesKind:
		t.out, err = appendBase64(t.out, unescaped(t.scalar()))
	default:
		t.out, err = appendID(t.out, m.kind, unescaped(t.scalar()))
	}
	return err
}

// number returns the next value as the bits that the wire has for it.
func (t *transcoder) number(m *member) (uint64, error) {
	next := t.peek()
	isBool := next == 't' || next == 'f'
	switch {
	case m.kind == boolKind && !isBool:
		return 0, t.mismatch("a boolean")
	case m.kind == boolKind:
		t.skip()
		return protowire.EncodeBool(next == 't'), nil
	case m.kind == doubleKind && next == 'n': // in an array, where JavaScript writes NaN so
		t.skip()
		return math.Float64bits(math.NaN()), nil
	case isBool || next == 'n' || next == '{' || next == '[':
		return 0, t.mismatch("a number")
	}
	return parseNumber(m, unescaped(t.scalar()))
}
