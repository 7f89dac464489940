package encode

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A shape says where a message keeps text and nested messages. That is enough
// of the schema to check and repair a request that was encoded elsewhere.
type shape struct {
	text   fieldSet
	nested [16]*shape
}

var anyValue = &shape{text: 1 << stringValue}

var keyValue = &shape{text: 1 << 1, nested: [16]*shape{2: anyValue}}

func init() { // AnyValue is recursive, which a declaration cannot be
	anyValue.nested[arrayValue] = &shape{nested: [16]*shape{1: anyValue}}
	anyValue.nested[kvlistValue] = &shape{nested: [16]*shape{1: keyValue}}
}

var (
	spanShape = &shape{text: 1<<3 | 1<<5, nested: [16]*shape{
		9:  keyValue,
		11: {text: 1 << 2, nested: [16]*shape{3: keyValue}}, // event
		13: {text: 1 << 3, nested: [16]*shape{4: keyValue}}, // link
		15: {text: 1 << 2},                                  // status
	}}
	logShape = &shape{text: 1<<3 | 1<<12, nested: [16]*shape{5: anyValue, 6: keyValue}}

	exemplarShape = &shape{nested: [16]*shape{7: keyValue}}
	metricShape   = &shape{text: 1<<1 | 1<<2 | 1<<3, nested: [16]*shape{
		gauge:                pointsShape([16]*shape{7: keyValue, 5: exemplarShape}),
		sum:                  pointsShape([16]*shape{7: keyValue, 5: exemplarShape}),
		histogram:            pointsShape([16]*shape{9: keyValue, 8: exemplarShape}),
		exponentialHistogram: pointsShape([16]*shape{1: keyValue, 11: exemplarShape}),
		summary:              pointsShape([16]*shape{7: keyValue, 6: {}}),
		12:                   keyValue, // metadata
	}}
)

func pointsShape(point [16]*shape) *shape { return &shape{nested: [16]*shape{1: {nested: point}}} }

func requestShape(item *shape) *shape {
	entityRef := &shape{text: 1<<1 | 1<<2 | 1<<3 | 1<<4}
	resource := &shape{nested: [16]*shape{1: keyValue, 3: entityRef}}
	scope := &shape{text: 1<<1 | 1<<2, nested: [16]*shape{3: keyValue}}
	byScope := &shape{text: 1 << 3, nested: [16]*shape{1: scope, 2: item}}
	byResource := &shape{text: 1 << 3, nested: [16]*shape{1: resource, 2: byScope}}
	return &shape{nested: [16]*shape{1: byResource}}
}

// RepairUTF8 treats invalid UTF-8 in a request as the encoders here do. pdata
// lets it through, and a strict receiver would refuse the whole request.
func (s *Signal) RepairUTF8(request []byte) []byte {
	if s.shape.valid(request) {
		return request
	}
	return s.shape.repair(nil, request)
}

// Messages counts the messages nested in a request, each of which costs a
// decoder memory however few bytes it has. It looks no deeper than decoders do.
func (s *Signal) Messages(request []byte) int { return s.shape.count(request, 128) }

func (s *shape) count(message []byte, depth int) (n int) {
	for f := range fields(message) {
		if f.number == 1000 { // pdata still reads this former home of the scopes
			f.number = 2
		}
		if inner := s.inside(f); inner != nil && depth > 0 {
			n += 1 + inner.count(f.bytes, depth-1)
		}
	}
	return n
}

// inside returns the shape of a field's content, or nil if it holds no text.
func (s *shape) inside(f rawField) *shape {
	if f.kind != protowire.BytesType || int(f.number) >= len(s.nested) {
		return nil
	}
	return s.nested[f.number]
}

func (s *shape) valid(message []byte) bool {
	for f := range fields(message) {
		if inner := s.inside(f); inner != nil && !inner.valid(f.bytes) || s.text.has(f.number) && !utf8.Valid(f.bytes) {
			return false
		}
	}
	return true
}

func (s *shape) repair(b, message []byte) []byte {
	for f := range fields(message) {
		switch inner := s.inside(f); {
		case inner != nil:
			var mark int
			b, mark = begin(b, field(f.number))
			b = end(inner.repair(b, f.bytes), mark)
		case !s.text.has(f.number) || utf8.Valid(f.bytes):
			b = append(b, f.whole...)
		case s == anyValue:
			b = appendRaw(b, bytesValue, f.bytes)
		default:
			b = appendString(b, field(f.number), string(f.bytes))
		}
	}
	return b
}
