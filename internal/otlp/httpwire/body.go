package httpwire

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
)

var errRequestEnded = errors.New("the request has ended")

// A content is what a request's body holds.
type content interface {
	Size() int
	Write(io.Writer) error
	// open returns a reader, and a function that ends whatever feeds it.
	open() (_ io.Reader, stop func())
}

// inMemory is content in one piece.
type inMemory []byte

func (c inMemory) Size() int                 { return len(c) }
func (c inMemory) open() (io.Reader, func()) { return bytes.NewReader(c), func() {} }

func (c inMemory) Write(w io.Writer) error {
	_, err := w.Write(c)
	return err
}

// jsonContent is made as it is read, since it can be many times as large as the protobuf
// that limits on memory count.
type jsonContent struct {
	decode.JSON
	size int
}

func newJSONContent(signal *encode.Signal, request []byte) (content, error) {
	text, err := decode.AsJSON(signal, request)
	if err != nil {
		return nil, err
	}
	return jsonContent{text, text.Size()}, nil
}

func (c jsonContent) Size() int { return c.size }

func (c jsonContent) open() (io.Reader, func()) {
	r, w := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { w.CloseWithError(c.Write(w)) })
	return r, func() {
		r.CloseWithError(errRequestEnded)
		writing.Wait()
	}
}

// A sharedBody lets net/http read a request's body until end is called. net/http
// may go on reading after the request has returned, when the bytes are being
// reused.
type sharedBody struct {
	content content

	mu          sync.Mutex
	stops       []func()
	ended, read bool
}

// open is an http.Request.GetBody.
func (b *sharedBody) open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return nil, errRequestEnded
	}
	reader, stop := b.content.open()
	b.stops = append(b.stops, stop)
	return &bodyReader{b, reader, b.content.Size()}, nil
}

func (b *sharedBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
	for _, stop := range b.stops {
		stop()
	}
}

// wasRead reports whether all of the body has been read, and so may have been sent.
func (b *sharedBody) wasRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.read
}

type bodyReader struct {
	shared *sharedBody
	reader io.Reader
	left   int
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	r.shared.mu.Lock()
	defer r.shared.mu.Unlock()
	switch {
	case r.left == 0: // the last read, which only looks for the end, may well come late
		err = io.EOF
	case r.shared.ended:
		return 0, errRequestEnded
	default:
		n, err = r.reader.Read(p)
	}
	r.left -= n
	r.shared.read = r.shared.read || r.left == 0
	return n, err
}

func (*bodyReader) Close() error { return nil }
