package spool

import (
	"bytes"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// maxScratch keeps one huge batch from pinning its space.
const maxScratch = 1 << 20

// A Codec compresses requests, each by itself, so that one can be read or lost
// without the others. The zero value is ready, and is safe for concurrent use.
// Its working memory goes back to the garbage collector when it is not used.
//
// Exporters do not share one, because zstd's types hold channels, which may not
// cross from one testing/synctest bubble to another.
type Codec struct{ encoders, decoders sync.Pool }

type encoder struct {
	*zstd.Encoder
	scratch []byte
}

// Compress returns request compressed, in a slice with no room to spare.
func (c *Codec) Compress(request []byte) []byte {
	e, ok := c.encoders.Get().(*encoder)
	if !ok {
		// This fails only on invalid constants. Records have a checksum of their own.
		z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		e = &encoder{Encoder: z}
	}
	defer c.encoders.Put(e)
	compressed := e.EncodeAll(request, e.scratch[:0])
	if cap(compressed) <= maxScratch {
		e.scratch = compressed
	}
	return bytes.Clone(compressed)
}

// Decompress returns the request of that size that Compress was given.
func (c *Codec) Decompress(compressed []byte, size int) ([]byte, error) {
	d, ok := c.decoders.Get().(*zstd.Decoder)
	if !ok {
		// Without a reader it starts no goroutine, and so needs no Close.
		d, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	}
	defer c.decoders.Put(d)
	const slack = 16 // lets the decoder copy in whole words
	request, err := d.DecodeAll(compressed, encode.Buffer(size+slack))
	if err != nil || len(request) != size {
		return nil, errDamaged
	}
	return request, nil
}
