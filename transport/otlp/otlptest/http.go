package otlptest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast/holdfast/internal/retryafter"
)

const maxBodyBytes = 256 << 20

func (c *Collector) handler(r *run) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		c.mu.Lock()
		running := c.run == r
		if running {
			r.working.Add(1)
			defer r.working.Done()
		}
		c.mu.Unlock()
		switch {
		case !running:
			panic(http.ErrAbortHandler)
		case strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc"):
			r.grpc.ServeHTTP(w, asCall(req))
		default:
			c.serveHTTP(w, req)
		}
	}
}

func (c *Collector) serveHTTP(w http.ResponseWriter, httpReq *http.Request) {
	json := httpReq.Header.Get("Content-Type") == "application/json"
	sent, err := io.ReadAll(http.MaxBytesReader(w, httpReq.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeFailure(w, Fail(http.StatusRequestEntityTooLarge, err.Error()), json)
		return
	} else if err != nil {
		panic(http.ErrAbortHandler) // a broken connection is no verdict on the data
	}
	body, err := decompress(httpReq.Header.Get("Content-Encoding"), sent)
	if err != nil {
		writeFailure(w, Fail(http.StatusBadRequest, err.Error()), json)
		return
	}
	req, answerTo, err := decode(httpReq.URL.EscapedPath(), httpReq.Header, body, json)
	if err != nil {
		writeFailure(w, Fail(http.StatusBadRequest, err.Error()), json)
		return
	}
	switch reply, ok := c.receive(httpReq.Context(), req); {
	case !ok:
		panic(http.ErrAbortHandler)
	case reply.status != 0:
		writeFailure(w, reply, json)
	case json:
		write(w, http.StatusOK, json, answerTo(reply).MarshalJSON)
	default:
		write(w, http.StatusOK, json, answerTo(reply).MarshalProto)
	}
}

func decompress(encoding string, sent []byte) ([]byte, error) {
	var body io.Reader = bytes.NewReader(sent)
	switch encoding {
	case "":
		return sent, nil
	case "gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = unzipped
	case "zstd":
		unzipped, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer unzipped.Close()
		body = unzipped
	default:
		return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
	return io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxBodyBytes))
}

func writeFailure(w http.ResponseWriter, reply Reply, json bool) {
	if reply.retryAfter > 0 {
		retryafter.Set(w.Header(), reply.retryAfter)
	}
	write(w, reply.status, json, func() ([]byte, error) {
		status := &statuspb.Status{Message: strings.ToValidUTF8(reply.message, "\uFFFD")}
		if json {
			return protojson.Marshal(status)
		}
		return proto.Marshal(status)
	})
}

func write(w http.ResponseWriter, status int, json bool, marshal func() ([]byte, error)) {
	body, err := marshal()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	if json {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have left
}
