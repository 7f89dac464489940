package otlp

import (
	"fmt"
	"net/http"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/receive"
)

// maxBodyBytes is the limit that the specification recommends.
const maxBodyBytes = 64 << 20

// Handler returns an OTLP/HTTP receiver that passes what it gets to f. It
// takes protobuf and JSON, plain or with gzip, zstd or zlib, at any path that
// ends in /traces, /metrics or /logs, and answers 200 once the data is delivered
// or queued.
//
// Malformed input gets 400 with the cause, and a body of over 64 MiB, before or
// after decompression, or of over 4 million nested messages, gets 413. Refusals
// are reported to the error handler, without flooding it. Requests hold at most
// 448 MiB between them. When that runs out, stalled uploads are cut off and the
// others wait, or get 503. Until then only the server's read timeout ends a
// stalled upload. It has no authentication.
func (f *Forwarder) Handler() http.Handler {
	return &handler{pipelines: f.pipelines, receiver: receive.New(maxBodyBytes)}
}

type handler struct {
	pipelines exporter.Set
	receiver  *receive.Receiver
	refusals  receive.Refusals
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var response receive.Response
	request, err := receive.HTTP{}.Parse(req)
	if err != nil {
		response = receive.Refused(err)
	} else {
		response = h.receiver.Receive(req.Context(), w, request, h.pipelines.Export)
	}
	receive.HTTP{}.Reply(w, req, request.Signal, response)
	if n := h.refusals.Add(response, time.Now()); n > 0 {
		otel.Handle(fmt.Errorf("holdfast: receiver: refused requests: %d; the latest: %s", n, response.Message))
	}
}
