package decode

import (
	"bufio"
	"bytes"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// JSON is a request that can be written as OTLP/JSON. That may be many times its size,
// and a tree of its messages a hundred times, so neither is ever held.
type JSON struct {
	schema  *schema
	request []byte
}

// AsJSON checks a protobuf request, which must not change while the result is in use.
func AsJSON(signal *encode.Signal, request []byte) (JSON, error) {
	checked, err := Check(signal, request)
	if err != nil {
		return JSON{}, err
	}
	return JSON{schemas[signal], Repair(signal, request, checked)}, nil
}

// ToJSON returns a protobuf request as OTLP/JSON, in one piece.
func ToJSON(signal *encode.Signal, request []byte) ([]byte, error) {
	j, err := AsJSON(signal, request)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = j.Write(&text)
	return text.Bytes(), err
}

// Size returns the number of bytes that Write writes.
func (j JSON) Size() int {
	var size counter
	_ = j.Write(&size) // a counter cannot fail
	return int(size)
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Write writes the values that the Collector would. Unknown fields are left out.
func (j JSON) Write(to io.Writer) error {
	w := jsonWriter{bufio.NewWriterSize(to, min(4*len(j.request), 32<<10))}
	w.object(j.schema, j.request)
	return w.out.Flush()
}

// A jsonWriter writes checked protobuf. Its buffer keeps the first error for Flush.
type jsonWriter struct{ out *bufio.Writer }

func (w jsonWriter) text(s string) { _, _ = w.out.WriteString(s) }
func (w jsonWriter) char(c byte)   { _ = w.out.WriteByte(c) }

// write returns false once writing has failed.
func (w jsonWriter) write(b []byte) bool {
	_, err := w.out.Write(b)
	return err == nil
}

// An extent is where a member is in a message: it may come any number of times, with
// others in between. It is zero if the member is missing.
type extent struct {
	first, lastValue, end int32
	several               bool
}

func (w jsonWriter) object(s *schema, message []byte) {
	var extents [len(s.byNumber)]extent
	var chosen *member // of a choice, the last one counts
	for at := 0; at < len(message); {
		number, start, size := nextField(message[at:])
		if m := s.member(number); m != nil {
			e := &extents[number]
			if e.several = e.end > 0; !e.several {
				e.first = int32(at)
			}
			if e.lastValue, e.end = int32(at+start), int32(at+size); m.choice {
				chosen = m
			}
		}
		at += size
	}
	separator := byte('{')
	for _, m := range s.members {
		e := extents[m.number]
		last := message[e.lastValue:e.end]
		if m.choice && m != chosen || !isWritten(m, e, last) {
			continue
		}
		w.write(append(append(append(w.out.AvailableBuffer(), separator, '"'), m.name...), '"', ':'))
		switch separator = ','; {
		case m.repeated:
			w.array(m, message[e.first:e.end])
		case m.kind == messageKind && !m.choice && e.several:
			w.object(m.message, merged(m, message[e.first:e.end]))
		default:
			w.value(m, last)
		}
	}
	if separator == '{' {
		w.char('{')
	}
	w.char('}')
}

// isWritten leaves out a default, unless being there means something. A missing message
// is written as an empty one.
func isWritten(m *member, e extent, last []byte) bool {
	switch {
	case m.choice || m.optional || m.repeated && m.wire == protowire.BytesType:
		return e.end > 0
	case m.kind == messageKind:
		return true
	case m.kind == stringKind:
		return len(last) > 0
	case m.repeated:
		return len(last) > 0 || e.several
	}
	return slices.ContainsFunc(last, func(b byte) bool { return b != 0 })
}

// nextField returns where the value of the first field starts, and where it ends.
func nextField(b []byte) (number protowire.Number, start, end int) {
	if b[0] < 0x80 && protowire.Type(b[0]&7) == protowire.BytesType && b[1] < 0x80 { // as most are
		return protowire.Number(b[0] >> 3), 2, 2 + int(b[1])
	}
	number, wire, start := protowire.ConsumeTag(b)
	if wire == protowire.BytesType {
		value, size := protowire.ConsumeBytes(b[start:])
		return number, start + size - len(value), start + size
	}
	return number, start, start + protowire.ConsumeFieldValue(number, wire, b[start:])
}

// merged returns the one message that several fields of m stand for. Values can nest, so
// a copy at each level could be costly, and the last that is set replaces the others.
func merged(m *member, fields []byte) (message []byte) {
	for f := range encode.Fields(fields) {
		switch {
		case f.Number != m.number || len(f.Bytes) == 0:
		case m.message == anyValueSchema:
			message = f.Bytes
		default:
			message = append(message, f.Bytes...)
		}
	}
	return message
}

func (w jsonWriter) array(m *member, fields []byte) {
	w.char('[')
	separator := ""
	for len(fields) > 0 && w.write(nil) {
		number, start, size := nextField(fields)
		values := fields[start:size]
		if fields = fields[size:]; number != m.number {
			continue
		}
		if m.wire == protowire.BytesType {
			w.text(separator)
			w.value(m, values)
			separator = ","
			continue
		}
		for len(values) > 0 { // one number, or several that are packed
			n := protowire.ConsumeFieldValue(number, m.wire, values)
			w.text(separator)
			w.value(m, values[:n])
			separator, values = ",", values[n:]
		}
	}
	w.char(']')
}
