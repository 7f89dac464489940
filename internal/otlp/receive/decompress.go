package receive

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// A Compression is a further one for a receiver to take.
type Compression struct {
	// Names are in lower case.
	Names []string
	// Decompress fails with ErrNoRoom rather than make over room bytes.
	Decompress func(body []byte, room int) ([]byte, error)
}

// A compression is a way to unpack a body. The zero value is for a plain one.
type compression struct {
	names  []string
	unpack func(body *upload, room int) ([]byte, error)
	// claimed, if it is not nil, returns the size that a body says it has unpacked.
	claimed func(body *upload) (size uint64, ok bool)
}

type compressions []compression

func newCompressions(more []Compression) compressions {
	u := new(decompressor)
	all := compressions{
		{[]string{"gzip", "x-gzip"}, u.gunzip, gzipSize},
		{[]string{"zstd"}, u.unzstd, zstdSize},
		{[]string{"deflate", "zlib"}, inflate, nil},
	}
	for _, c := range more {
		all = append(all, compression{names: c.Names, unpack: func(body *upload, room int) ([]byte, error) {
			return c.Decompress(body.appendTo(make([]byte, 0, body.size), 0, body.size), room)
		}})
	}
	return all
}

func (all compressions) names() (names []string) {
	for _, c := range all {
		names = append(names, c.names[0])
	}
	return names
}

func (all compressions) named(encoding string) (compression, error) {
	encoding = strings.ToLower(strings.TrimSpace(encoding))
	if encoding == "" || encoding == "identity" {
		return compression{}, nil
	}
	for _, c := range all {
		if slices.Contains(c.names, encoding) {
			return c, nil
		}
	}
	return compression{}, Refuse(http.StatusUnsupportedMediaType, "unsupported", "want a Content-Encoding or grpc-encoding of "+strings.Join(all.names(), ", ")+", or none")
}

// sizeHint returns the size that body claims to have decompressed, or else a guess.
func (c compression) sizeHint(body *upload) int {
	// What is far beyond the best ratio of deflate is damage, or rare enough to be
	// found by trying.
	const usualRatio, bestRatio = 10, 1100
	if c.unpack == nil {
		return body.size
	}
	size := uint64(body.size) * usualRatio
	if c.claimed != nil {
		if claimed, ok := c.claimed(body); ok {
			size = claimed
		}
	}
	return max(body.size, int(min(size, uint64(body.size)*bestRatio, 1<<30)))
}

// decompress returns the body in one piece, or ErrNoRoom if it has over room bytes.
func (c compression) decompress(body *upload, room int) ([]byte, error) {
	if c.unpack == nil || body.size == 0 {
		return body.appendTo(encode.Buffer(body.size), 0, body.size), nil
	}
	data, err := c.unpack(body, room)
	if err != nil && !errors.Is(err, ErrNoRoom) {
		return nil, Malformed("unpacking the body: " + err.Error())
	}
	return data, err
}

func gzipSize(body *upload) (uint64, bool) {
	if trailer := body.appendTo(nil, body.size-4, body.size); len(trailer) == 4 {
		return uint64(binary.LittleEndian.Uint32(trailer)), true
	}
	return 0, false
}

func zstdSize(body *upload) (uint64, bool) {
	var header zstd.Header
	err := header.Decode(body.appendTo(nil, 0, zstd.HeaderMaxSize))
	return header.FrameContentSize, err == nil && header.HasFCS
}

// A decompressor keeps its gzip and zstd readers for reuse. The zero value is ready.
type decompressor struct{ gzip, zstd sync.Pool }

func (u *decompressor) gunzip(body *upload, room int) ([]byte, error) {
	r, ok := u.gzip.Get().(*gzip.Reader)
	if !ok {
		r = new(gzip.Reader)
	}
	defer u.gzip.Put(r)
	if err := r.Reset(body.pieces()); err != nil {
		return nil, err
	}
	return ReadUpTo(r, room)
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
		return nil, ErrNoRoom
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
	return ReadUpTo(r, room)
}

// ReadUpTo reads all of r, or fails with ErrNoRoom if that has over room bytes.
func ReadUpTo(r io.Reader, room int) ([]byte, error) {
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
	return nil, ErrNoRoom
}
