package relay

import (
	"bytes"

	"github.com/klauspost/compress/s2"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
)

// snappy is a compression that Collectors may send. It is here, and not in package
// receive, so that programs with an exporter do not link it.
var snappy = receive.Compression{Names: []string{"snappy", "x-snappy-framed"}, Decompress: unsnappy}

// snappyFrames starts the framed format. gRPC and older Collectors call that "snappy"
// too, and newer ones mean a single block by the name.
const snappyFrames = "\xff\x06\x00\x00sNaPpY"

func unsnappy(body []byte, room int) ([]byte, error) {
	if bytes.HasPrefix(body, []byte(snappyFrames)) {
		return receive.ReadUpTo(s2.NewReader(bytes.NewReader(body), s2.ReaderMaxBlockSize(64<<10)), room)
	}
	switch size, err := s2.DecodedLen(body); {
	case err != nil:
		return nil, err
	case size > room:
		return nil, receive.ErrNoRoom
	default:
		return s2.Decode(encode.Buffer(size)[:size], body)
	}
}
