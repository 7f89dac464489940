package encode

import "google.golang.org/protobuf/encoding/protowire"

// Slice returns a request that holds the items of request from index lo up to
// hi, each still inside its own resource, scope and metric.
func (s *Signal) Slice(request []byte, lo, hi int) []byte {
	cut := slicer{lo: lo, hi: hi}
	return cut.copy(nil, request, s.path)
}

type slicer struct {
	lo, hi     int
	seen, kept int
}

func (c *slicer) copy(b, message []byte, path []fieldSet) []byte {
	for f := range fields(message) {
		switch {
		case f.kind != protowire.BytesType || !path[0].has(f.number):
			b = append(b, f.whole...)
		case c.seen >= c.hi:
		case len(path) == 1:
			if c.seen >= c.lo {
				b = append(b, f.whole...)
				c.kept++
			}
			c.seen++
		default:
			before, kept := len(b), c.kept
			var mark int
			b, mark = begin(b, field(f.number))
			if b = c.copy(b, f.bytes, path[1:]); c.kept > kept {
				b = end(b, mark)
			} else {
				b = b[:before]
			}
		}
	}
	return b
}
