package otlp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
)

const (
	// maxBodyBytes is the limit that the specification recommends.
	maxBodyBytes = 64 << 20
	// maxReceiving bounds the bodies in memory at once.
	maxReceiving = 16
	// A message takes up to 250 bytes once decoded, though it may be sent in 2.
	// So there is a limit on those too, which 64 MiB of ordinary spans is
	// within, and requests with many are decoded one at a time.
	maxMessages, manyMessages = 4 << 20, 256 << 10
)

// Handler returns an OTLP/HTTP receiver that passes what it gets to f. It
// takes protobuf and JSON, plain or gzip, at any path that ends in /traces,
// /metrics or /logs, and answers 200 once the data is delivered or queued.
//
// Malformed input gets 400 with the cause, and a body of over 64 MiB, before or
// after decompression, or of over 4 million nested messages, gets 413. It works
// on 16 requests at once while the others wait, so give the server a read
// timeout. It has no authentication.
func (f *Forwarder) Handler() http.Handler {
	heavy := make(chan struct{}, 1)
	return &receiver{slots: make(chan struct{}, maxReceiving), routes: map[string]route{
		"traces": newRoute(heavy, encode.Traces, f.ExportTraces, ptrace.Traces.SpanCount,
			new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.JSONUnmarshaler).UnmarshalTraces),
		"metrics": newRoute(heavy, encode.Metrics, f.ExportMetrics, pmetric.Metrics.DataPointCount,
			new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.JSONUnmarshaler).UnmarshalMetrics),
		"logs": newRoute(heavy, encode.Logs, f.ExportLogs, plog.Logs.LogRecordCount,
			new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.JSONUnmarshaler).UnmarshalLogs),
	}}
}

type receiver struct {
	routes map[string]route
	slots  chan struct{}
}

// A route decodes and forwards one signal's body, and returns the answer.
type route func(ctx context.Context, body []byte, isJSON bool) (status int, answer []byte)

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	isJSON := mediaType == "application/json"
	status, answer := r.receive(w, req, isJSON, isJSON || mediaType == "application/x-protobuf")
	if w.Header().Set("Content-Type", "application/x-protobuf"); isJSON {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = w.Write(answer) // the client may have left
}

func (r *receiver) receive(w http.ResponseWriter, req *http.Request, isJSON, knownType bool) (int, []byte) {
	const tooLarge = "the body is over 64 MiB"
	forward := r.routes[strings.ToLower(path.Base(req.URL.Path))]
	encoding := strings.ToLower(req.Header.Get("Content-Encoding"))
	switch {
	case forward == nil:
		return refuse(http.StatusNotFound, isJSON, "want /v1/traces, /v1/metrics or /v1/logs")
	case req.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, isJSON, "want POST")
	case !knownType:
		return refuse(http.StatusUnsupportedMediaType, isJSON, "want a Content-Type of application/x-protobuf or application/json")
	case encoding != "" && encoding != "identity" && encoding != "gzip":
		return refuse(http.StatusUnsupportedMediaType, isJSON, "want a Content-Encoding of gzip, or none")
	case req.ContentLength > maxBodyBytes:
		return refuse(http.StatusRequestEntityTooLarge, isJSON, tooLarge)
	}

	if !acquire(req.Context(), r.slots) {
		return refuse(http.StatusServiceUnavailable, isJSON, "busy")
	}
	defer func() { <-r.slots }()
	body, err := readBody(w, req, encoding == "gzip")
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, isJSON, tooLarge)
	} else if errors.Is(err, os.ErrDeadlineExceeded) { // no fault of the data, so the client should try again
		return refuse(http.StatusServiceUnavailable, isJSON, "timed out reading the body")
	} else if err != nil {
		return refuse(http.StatusBadRequest, isJSON, "reading the body: "+err.Error())
	}
	return forward(req.Context(), body, isJSON)
}

func acquire(ctx context.Context, slots chan struct{}) bool {
	select {
	case slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func readBody(w http.ResponseWriter, req *http.Request, zipped bool) ([]byte, error) {
	body := http.MaxBytesReader(w, req.Body, maxBodyBytes)
	if zipped {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = http.MaxBytesReader(w, unzipped, maxBodyBytes)
	}
	return io.ReadAll(body)
}

func newRoute[T any](heavy chan struct{}, signal *encode.Signal, export func(context.Context, T) error, count func(T) int, fromProto, fromJSON func([]byte) (T, error)) route {
	return func(ctx context.Context, body []byte, isJSON bool) (int, []byte) {
		var messages int
		if isJSON {
			messages = bytes.Count(body, []byte("{"))
		} else {
			messages = signal.Messages(body)
		}
		if messages > maxMessages {
			return refuse(http.StatusRequestEntityTooLarge, isJSON, "the body has over 4 million nested messages")
		}
		if messages > manyMessages {
			if !acquire(ctx, heavy) {
				return refuse(http.StatusServiceUnavailable, isJSON, "busy")
			}
			defer func() { <-heavy }()
		}

		var data T
		var err error
		if !isJSON {
			data, err = fromProto(body)
		} else if err = json.Unmarshal(body, new(struct{})); err == nil { // pdata would ignore all after the first value
			data, err = fromJSON(body)
		}
		if err != nil {
			return refuse(http.StatusBadRequest, isJSON, fmt.Sprintf("not an OTLP request of %s: %v", signal.Name, err))
		}
		items := int64(count(data))
		if items == 0 && len(body) > len("{}") { // as when JSON goes to another signal's path
			return http.StatusOK, signal.Success(isJSON, 0, "the request holds no "+signal.Noun)
		}
		return answerTo(signal, items, export(ctx, data), isJSON)
	}
}

// answerTo tells the client whether to forget its items, to send them again, or
// to send fewer.
func answerTo(signal *encode.Signal, items int64, err error, isJSON bool) (int, []byte) {
	switch loss, isLoss := errors.AsType[*ledger.LossError](err); {
	case err == nil:
		return http.StatusOK, signal.Success(isJSON, 0, "")
	case isLoss && loss.Items < items:
		return http.StatusOK, signal.Success(isJSON, loss.Items, record.Message(err))
	case errors.Is(err, ledger.ErrTooLarge):
		return refuse(http.StatusRequestEntityTooLarge, isJSON, err.Error())
	case errors.Is(err, ErrRejected), errors.Is(err, ledger.ErrEncoding):
		return refuse(http.StatusBadRequest, isJSON, err.Error())
	case errors.Is(err, ErrNotSpooled) && !isLoss:
		return http.StatusOK, signal.Success(isJSON, 0, record.Message(err))
	case errors.Is(err, ErrQueued) && !isLoss:
		return http.StatusOK, signal.Success(isJSON, 0, "")
	}
	return refuse(http.StatusServiceUnavailable, isJSON, err.Error())
}

func refuse(status int, isJSON bool, message string) (int, []byte) {
	return status, encode.Failure(isJSON, record.Clean(message))
}
