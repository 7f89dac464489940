// Package receive takes OTLP requests within a limit on memory, and turns them
// into checked protobuf. It knows nothing of where they go.
//
//	upload (paced by the sender) → decompress → transcode JSON → check → export
//
// Only the upload waits for the sender, and it holds only what has arrived.
package receive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
)

const (
	// maxMessages protects whoever decodes a request. A message takes up to 250
	// bytes then, though it may be sent in 2. 64 MiB of ordinary spans is within it.
	maxMessages = 4 << 20
	// memoryWait is how long a request may wait for memory. It is half of the
	// usual timeout of senders, so that they hear why.
	memoryWait = 5 * time.Second
)

// ErrNoRoom means that a request, decompressed or as protobuf, is larger than was reserved.
var ErrNoRoom = errors.New("no room")

// A Request is an export request whose body is still to be read.
type Request struct {
	Signal *encode.Signal
	JSON   bool
	// Encoding is the body's compression as a header names it, or empty.
	Encoding string
	Body     io.ReadCloser
	// Size is what the body must have, or -1 if that is not known.
	Size int64
}

// An Export takes over a request's data. Its errors are a pipeline's, or a
// *Refusal.
type Export func(context.Context, *encode.Signal, encode.Payload) error

// A Receiver reads requests. It is safe for concurrent use.
type Receiver struct {
	maxBytes     int
	uploads      *uploads
	memory       *memoryBudget
	compressions compressions
}

// New returns a receiver for requests of up to maxBytes, compressed or decompressed. All
// its requests together hold at most seven times that. It takes gzip, zstd, deflate, and
// any more compressions that it is given.
func New(maxBytes int, more ...Compression) *Receiver {
	return &Receiver{maxBytes: maxBytes, uploads: newUploads(2 * maxBytes), memory: newMemoryBudget(maxBytes), compressions: newCompressions(more)}
}

// Encodings returns the names of the compressions that r takes.
func (r *Receiver) Encodings() []string { return r.compressions.names() }

// Receive reads a request and exports it. It writes nothing to w, which it uses to
// cut off a sender that has stalled.
func (r *Receiver) Receive(ctx context.Context, w http.ResponseWriter, req Request, export Export) (response Response) {
	parsed, held, err := r.read(ctx, w, req)
	defer held.release()
	switch {
	case err != nil:
		return Refused(err)
	case parsed.Items > 0:
		err := export(ctx, req.Signal, parsed.Payload)
		response = responseTo(int64(parsed.Items), err)
		if _, counted := errors.AsType[*ledger.LossError](err); response.Status != 0 && !counted {
			response.Returned = int64(parsed.Items)
		}
	case parsed.ignored.Foreign:
		return Response{Problem: "no_items", Message: "the request holds no " + req.Signal.Noun + ", but has fields of something else"}
	}
	if response == (Response{}) && parsed.ignored.Value != nil {
		response.Message = record.Message(parsed.ignored.Value)
	}
	return response
}

type parsed struct {
	encode.Payload
	ignored decode.Ignored
}

func (r *Receiver) read(ctx context.Context, w http.ResponseWriter, req Request) (parsed, reservation, error) {
	compression, err := r.compressions.named(req.Encoding)
	if err != nil {
		return parsed{}, reservation{}, err
	}
	if req.Size > int64(r.maxBytes) {
		return parsed{}, reservation{}, r.tooLarge()
	}
	body, err := r.uploads.read(ctx, w, http.MaxBytesReader(w, req.Body, int64(r.maxBytes)))
	defer body.release()
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = r.tooLarge()
	} else if err == nil && req.Size >= 0 && int64(body.size) != req.Size {
		err = Malformed(fmt.Sprintf("the body has %d bytes, and said that it has %d", body.size, req.Size))
	}
	if err != nil {
		return parsed{}, reservation{}, err
	}
	return r.parseWithin(ctx, req, body, compression)
}

// parseWithin reserves what the request seems to need. If that is too little, it
// releases that and starts again with more: requests that waited for more while holding
// some could all wait for each other.
func (r *Receiver) parseWithin(ctx context.Context, req Request, body *upload, p compression) (parsed, reservation, error) {
	ctx, cancel := context.WithTimeout(ctx, memoryWait)
	defer cancel()
	for room := min(p.sizeHint(body), r.maxBytes); ; room = min(4*room+chunkSize, r.maxBytes) {
		held, err := r.memory.reserve(ctx, room)
		if err != nil {
			return parsed{}, held, err
		}
		result, err := r.parse(req, body, p, room)
		if err == nil {
			held.shrink(cap(result.Data) + 2*len(result.Data)) // the queue may compress it, and copy that
			return result, held, nil
		}
		held.release()
		if !errors.Is(err, ErrNoRoom) {
			return parsed{}, held, err
		}
		if room == r.maxBytes {
			return parsed{}, held, r.tooLarge()
		}
	}
}

// parse fails with ErrNoRoom rather than make anything larger than room.
func (r *Receiver) parse(req Request, body *upload, p compression, room int) (result parsed, err error) {
	data, err := p.decompress(body, room)
	if err != nil || len(data) == 0 {
		return result, err
	}
	if req.JSON {
		text := data
		data, result.ignored, err = decode.FromJSON(req.Signal, text, room)
		encode.Recycle(text)
	}
	var checked decode.Checked
	if err == nil {
		checked, err = decode.Check(req.Signal, data)
	}
	switch {
	case errors.Is(err, decode.ErrOverLimit), err == nil && checked.RepairedSize > room:
		return result, ErrNoRoom
	case err != nil:
		return result, Malformed(fmt.Sprintf("not an OTLP request of %s: %v", req.Signal.Name, err))
	case checked.Messages > maxMessages:
		return result, TooLarge("the request is too large: it has over 4 million nested messages")
	}
	data = decode.Repair(req.Signal, data, checked)
	if cap(data) > 2*len(data) {
		data = bytes.Clone(data) // since a wrong guess would stay in memory with it
	}
	result.Data, result.Items = data, checked.Items
	return result, nil
}

func (r *Receiver) tooLarge() error {
	return TooLarge(fmt.Sprintf("the request is too large: it has over %.4g MiB, packed or unpacked", float64(r.maxBytes)/(1<<20)))
}
