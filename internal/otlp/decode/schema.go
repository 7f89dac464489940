package decode

import (
	"strings"
	"unicode"

	"google.golang.org/protobuf/encoding/protowire"
)

// A schema describes one of OTLP's messages, well enough to check, repair and
// transcode a request that was encoded elsewhere.
type schema struct {
	members  []*member // all but former
	byNumber [18]*member
	// former is field 1000, where senders before OTLP 0.15 put the scopes.
	former *member
	byName map[string]*member
	// item is true of a span, a data point or a log record.
	item bool
	// hasValue is true of a message that is of no use without one of its value members.
	hasValue bool
}

const (
	scopesField       protowire.Number = 2
	formerScopesField protowire.Number = 1000
)

// A member is a field of a message.
type member struct {
	number   protowire.Number
	name     string // as in JSON
	kind     kind
	wire     protowire.Type
	repeated bool
	// exclusive members are a metric's kinds of data, of which it has one.
	exclusive bool
	// Of the members that are a choice, a message has one. Those and the optional ones
	// are there even if they are zero.
	choice, optional bool
	message          *schema
	enum             []string // names, by value
}

type kind uint8

const (
	messageKind kind = iota
	stringKind
	bytesKind
	traceIDKind
	spanIDKind
	boolKind
	int32Kind // and enums
	uint32Kind
	sint32Kind
	int64Kind
	uint64Kind
	fixed32Kind
	fixed64Kind
	sfixed64Kind
	doubleKind
)

func (k kind) wire() protowire.Type {
	switch k {
	case messageKind, stringKind, bytesKind, traceIDKind, spanIDKind:
		return protowire.BytesType
	case fixed32Kind:
		return protowire.Fixed32Type
	case fixed64Kind, sfixed64Kind, doubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

// idSize returns the bytes in an ID of that kind.
func (k kind) idSize() int {
	if k == traceIDKind {
		return 16
	}
	return 8
}

// member returns the field of that number, or nil if it is unknown.
func (s *schema) member(number protowire.Number) *member {
	switch {
	case int(number) < len(s.byNumber):
		return s.byNumber[number]
	case number == formerScopesField:
		return s.former
	}
	return nil
}

func message(members ...member) *schema { return new(schema).with(members...) }

func item(members ...member) *schema { return (&schema{item: true}).with(members...) }

func (s *schema) with(members ...member) *schema {
	s.byName = map[string]*member{}
	for _, m := range members {
		m.wire, s.hasValue = m.kind.wire(), s.hasValue || m.isValue()
		s.byName[m.name], s.byName[snakeCase(m.name)] = &m, &m
		if m.number == formerScopesField {
			s.former = &m
		} else {
			s.byNumber[m.number], s.members = &m, append(s.members, &m)
		}
	}
	return s
}

// snakeCase returns a field's name in the .proto file, which JSON may use too.
func snakeCase(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

func scalar(number protowire.Number, name string, k kind) member {
	return member{number: number, name: name, kind: k}
}

func nested(number protowire.Number, name string, s *schema) member {
	return member{number: number, name: name, message: s}
}

func enum(number protowire.Number, name, prefix, values string) member {
	m := scalar(number, name, int32Kind)
	for value := range strings.FieldsSeq(values) {
		m.enum = append(m.enum, prefix+value)
	}
	return m
}

func repeated(m member) member {
	m.repeated = true
	return m
}

func choice(m member) member {
	m.choice = true
	return m
}

func optional(m member) member {
	m.optional = true
	return m
}

// isValue reports whether m is what an attribute, a metric or a point has to say.
func (m *member) isValue() bool { return m.choice || m.name == "value" }
