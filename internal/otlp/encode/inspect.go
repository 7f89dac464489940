package encode

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// HasDelta reports whether a request has a metric with delta temporality.
func (s *Signal) HasDelta(request []byte) bool { return s == Metrics && hasDelta(request, s.path) }

func hasDelta(message []byte, path []fieldSet) bool {
	const temporality, delta = 2, 1 // in a sum and in both kinds of histogram
	for f := range Fields(message) {
		if len(path) == 1 && f.Number == temporality && f.Varint == delta ||
			len(path) > 1 && path[0].has(f.Number) && hasDelta(f.Bytes, path[1:]) {
			return true
		}
	}
	return false
}

// FirstTime returns the time of a request's first data point or log record, or else when that
// record was observed. It is zero if there is none, and for traces.
func (s *Signal) FirstTime(request []byte) (at time.Time) {
	var happened, observed protowire.Number
	switch s {
	case Logs:
		happened, observed = 1, 11
	case Metrics:
		happened = 3 // in every kind of point
	default:
		return at
	}
	for _, numbers := range s.path {
		parent := request
		request = nil
		for f := range Fields(parent) {
			if numbers.has(f.Number) {
				request = f.Bytes
				break
			}
		}
	}
	for f := range Fields(request) {
		if f.Type == protowire.Fixed64Type && (f.Number == happened || f.Number == observed && at.IsZero()) {
			if nanos := binary.LittleEndian.Uint64(f.Whole[len(f.Whole)-8:]); nanos > 0 {
				at = time.Unix(0, int64(nanos))
			}
		}
	}
	return at
}
