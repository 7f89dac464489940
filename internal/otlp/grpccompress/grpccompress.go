// Package grpccompress registers gzip and zstd with gRPC when it is imported.
// gRPC has one registry for the whole process, so a zstd that is there already
// is left in place.
package grpccompress

import (
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // registers itself
)

func init() {
	if c := new(zstdCompressor); encoding.GetCompressor(c.Name()) == nil {
		encoding.RegisterCompressor(c)
	}
}

type zstdCompressor struct{ encoders sync.Pool }

func (*zstdCompressor) Name() string { return "zstd" }

// Without concurrency, neither direction starts a goroutine.

func (c *zstdCompressor) Compress(w io.Writer) (io.WriteCloser, error) {
	if pooled, ok := c.encoders.Get().(*pooledEncoder); ok {
		pooled.Reset(w)
		return pooled, nil
	}
	encoder, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	return &pooledEncoder{encoder, &c.encoders}, err
}

func (*zstdCompressor) Decompress(r io.Reader) (io.Reader, error) {
	// The process's gRPC servers will use this too, so bound what a peer can
	// make it allocate, at the window that RFC 8878 asks decoders to support.
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
}

type pooledEncoder struct {
	*zstd.Encoder
	pool *sync.Pool
}

func (e *pooledEncoder) Close() error {
	defer e.pool.Put(e)
	return e.Encoder.Close()
}
