package httpwire

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/internal/otlp/spare"
)

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// A codec makes compressors, and keeps them between requests.
type codec struct {
	newCompressor func() compressor
	bytes         int // roughly what a compressor holds
	idle          spare.Pool[compressor]
}

// The constructors fail only on invalid constants.
var codecs = map[string]*codec{
	"gzip": {bytes: 1200 << 10, newCompressor: func() compressor {
		// On spans, the default level takes much longer to save 3%.
		w, _ := gzip.NewWriterLevel(nil, 3)
		return w
	}},
	"zstd": {bytes: 4 << 20, newCompressor: func() compressor {
		// Without concurrency it starts no goroutine.
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w
	}},
}

func compress(name string, body content) content {
	c := codecs[name]
	if c == nil {
		return body
	}
	w, ok := c.idle.Get()
	if !ok {
		w = c.newCompressor()
	}
	defer c.idle.Put(w, c.bytes)
	out := bytes.NewBuffer(make([]byte, 0, min(body.Size()/6, 1<<20)))
	w.Reset(out)
	// Writing to a bytes.Buffer cannot fail.
	_ = body.Write(w)
	_ = w.Close()
	compressed := out.Bytes()
	*out = bytes.Buffer{} // w refers to out while it is kept
	return inMemory(compressed)
}
