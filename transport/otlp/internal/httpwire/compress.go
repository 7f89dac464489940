package httpwire

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// The constructors fail only on invalid constants.
var compressors = map[string]*sync.Pool{
	"gzip": {New: func() any {
		// On spans, the default level takes much longer to save 3%.
		w, _ := gzip.NewWriterLevel(nil, 3)
		return w
	}},
	"zstd": {New: func() any {
		// Without concurrency it starts no goroutine.
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w
	}},
}

func compress(name string, body []byte) []byte {
	pool := compressors[name]
	if pool == nil {
		return body
	}
	w := pool.Get().(compressor)
	defer pool.Put(w)
	out := bytes.NewBuffer(make([]byte, 0, len(body)/6))
	w.Reset(out)
	// Writing to a bytes.Buffer cannot fail.
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}
