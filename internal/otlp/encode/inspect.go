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

// FirstLogTime returns the time of a request's first log record, or else when that was
// observed. It is zero if the record has neither, and for other signals.
func (s *Signal) FirstLogTime(request []byte) (at time.Time) {
	if s != Logs {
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
	const happened, observed = 1, 11
	for f := range Fields(request) {
		if f.Type == protowire.Fixed64Type && (f.Number == happened || f.Number == observed && at.IsZero()) {
			if nanos := binary.LittleEndian.Uint64(f.Whole[len(f.Whole)-8:]); nanos > 0 {
				at = time.Unix(0, int64(nanos))
			}
		}
	}
	return at
}
