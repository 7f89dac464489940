package receive

import (
	"cmp"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/retryafter"
)

const jsonType, protobufType = "application/json", "application/x-protobuf"

// HTTP is OTLP/HTTP, at any path that ends in a signal's name.
type HTTP struct{}

// Parse reads what the headers say of a request.
func (HTTP) Parse(req *http.Request) (Request, error) {
	r := Request{Encoding: req.Header.Get("Content-Encoding"), Body: req.Body, Size: -1}
	if req.ContentLength > 0 {
		r.Size = req.ContentLength
	}
	for _, signal := range encode.Signals {
		if strings.EqualFold(path.Base(req.URL.Path), signal.Name) {
			r.Signal = signal
		}
	}
	contentType := mediaType(req)
	r.JSON = contentType == jsonType
	switch {
	case r.Signal == nil:
		return r, Refuse(http.StatusNotFound, "not_found", "want /v1/traces, /v1/metrics or /v1/logs")
	case req.Method != http.MethodPost:
		return r, Refuse(http.StatusMethodNotAllowed, "unsupported", "want POST")
	case !r.JSON && contentType != protobufType && contentType != "application/protobuf":
		return r, Refuse(http.StatusUnsupportedMediaType, "unsupported", "want a Content-Type of "+protobufType+" or "+jsonType)
	}
	return r, nil
}

// Reply writes the response in the request's encoding. A refusal needs no signal.
func (HTTP) Reply(w http.ResponseWriter, req *http.Request, signal *encode.Signal, a Response) {
	header, isJSON := w.Header(), mediaType(req) == jsonType
	header.Set("Content-Type", protobufType)
	if isJSON {
		header.Set("Content-Type", jsonType)
	}
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	case a.RetryAfter > 0:
		retryafter.Set(header, a.RetryAfter)
	case a.Status == http.StatusMethodNotAllowed:
		header.Set("Allow", http.MethodPost)
	case a.Status == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	}
	// A failed write means that the sender has left.
	w.WriteHeader(cmp.Or(a.Status, http.StatusOK))
	if a.Status == 0 {
		_, _ = w.Write(signal.Success(isJSON, a.Rejected, a.Message))
	} else {
		_, _ = w.Write(encode.Failure(isJSON, a.Message))
	}
}

func mediaType(req *http.Request) string {
	name, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	return name
}
