package receive

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// Encodings lists the compressions that a receiver takes.
const Encodings = "gzip, zstd, deflate"

type compression int

const (
	plain compression = iota
	gzipped
	zstandard
	deflated
)

var compressions = map[string]compression{"": plain, "identity": plain, "gzip": gzipped, "x-gzip": gzipped, "zstd": zstandard, "deflate": deflated}

func compressionOf(encoding string) (compression, error) {
	p, ok := compressions[strings.ToLower(strings.TrimSpace(encoding))]
	if !ok {
		return p, Refuse(http.StatusUnsupportedMediaType, "unsupported", "want a Content-Encoding or grpc-encoding of "+Encodings+", or none")
	}
	return p, nil
}

// sizeHint returns the size that body claims to have decompressed, or else a guess.
func (p compression) sizeHint(body *upload) int {
	// What is far beyond the best ratio of deflate is damage, or rare enough to be
	// found by trying.
	const usualRatio, bestRatio = 10, 1100
	claimed := uint64(body.size) * usualRatio
	switch p {
	case plain:
		return body.size
	case gzipped:
		if trailer := body.appendTo(nil, body.size-4, body.size); len(trailer) == 4 {
			claimed = uint64(binary.LittleEndian.Uint32(trailer))
		}
	case zstandard:
		var header zstd.Header
		if header.Decode(body.appendTo(nil, 0, zstd.HeaderMaxSize)) == nil && header.HasFCS {
			claimed = header.FrameContentSize
		}
	}
	return max(body.size, int(min(claimed, uint64(body.size)*bestRatio, 1<<30)))
}

// A decompressor keeps its gzip and zstd readers for reuse. The zero value is ready.
type decompressor struct{ gzip, zstd sync.Pool }

// decompress returns the body in one piece, or errNoRoom if it has over room bytes.
func (u *decompressor) decompress(p compression, body *upload, room int) (data []byte, err error) {
	switch {
	case p == plain, body.size == 0:
		return body.appendTo(encode.Buffer(body.size), 0, body.size), nil
	case p == gzipped:
		data, err = u.gunzip(body, room)
	case p == zstandard:
		data, err = u.unzstd(body, room)
	default:
		data, err = inflate(body, room)
	}
	if err != nil && !errors.Is(err, errNoRoom) {
		return nil, Malformed("unpacking the body: " + err.Error())
	}
	return data, err
}

func (u *decompressor) gunzip(body *upload, room int) ([]byte, error) {
	r, ok := u.gzip.Get().(*gzip.Reader)
	if !ok {
		r = new(gzip.Reader)
	}
	defer u.gzip.Put(r)
	if err := r.Reset(body.pieces()); err != nil {
		return nil, err
	}
	return readUpTo(r, room)
}

// unzstd decodes straight into the result. As a stream it would also need a window,
// whose size the sender chooses.
func (u *decompressor) unzstd(body *upload, room int) ([]byte, error) {
	d, ok := u.zstd.Get().(*zstd.Decoder)
	if !ok {
		// Without a reader it starts no goroutine, and so needs no Close.
		d, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	}
	defer u.zstd.Put(d)
	data, err := d.DecodeAll(body.appendTo(make([]byte, 0, body.size), 0, body.size), encode.Buffer(room))
	// Running out of room inside a block looks like damage. Real damage shows again
	// with more room.
	const blockSize = 128 << 10
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(data) > room || err != nil && len(data)+blockSize > room {
		return nil, errNoRoom
	}
	return data, err
}

// inflate takes the zlib format that HTTP means by deflate, and the bare one that
// some senders do.
func inflate(body *upload, room int) ([]byte, error) {
	r, err := zlib.NewReader(body.pieces())
	if err != nil {
		r = flate.NewReader(body.pieces())
	}
	return readUpTo(r, room)
}

func readUpTo(r io.Reader, room int) ([]byte, error) {
	data := encode.Buffer(room + 1)
	for len(data) <= room {
		n, err := r.Read(data[len(data) : room+1])
		data = data[:len(data)+n]
		if errors.Is(err, io.EOF) && len(data) <= room {
			return data, nil
		} else if err != nil && len(data) <= room {
			return nil, err
		}
	}
	return nil, errNoRoom
}
