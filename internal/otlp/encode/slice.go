package encode

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Slice returns a request that holds the items of request from index lo up to
// hi, each still inside its own resource, scope and metric.
func (s *Signal) Slice(request []byte, lo, hi int) []byte {
	cut := slicer{lo: lo, hi: hi}
	return cut.copy(nil, request, s.path)
}

// Count returns the number of items in request, as far as that is well formed.
func (s *Signal) Count(request []byte) int {
	cut := slicer{lo: math.MaxInt, hi: math.MaxInt}
	cut.copy(nil, request, s.path)
	return cut.seen
}

type slicer struct {
	lo, hi     int
	seen, kept int
}

func (c *slicer) copy(b, message []byte, path []fieldSet) []byte {
	for f := range Fields(message) {
		switch {
		case f.Type != protowire.BytesType || !path[0].has(f.Number):
			b = append(b, f.Whole...)
		case c.seen >= c.hi:
		case len(path) == 1:
			if c.seen >= c.lo {
				b = append(b, f.Whole...)
				c.kept++
			}
			c.seen++
		default:
			before, kept := len(b), c.kept
			var mark int
			b, mark = Begin(b, Field(f.Number))
			if b = c.copy(b, f.Bytes, path[1:]); c.kept > kept {
				b = End(b, mark)
			} else {
				b = b[:before]
			}
		}
	}
	return b
}
