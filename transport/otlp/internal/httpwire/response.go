package httpwire

import (
	"cmp"
	"mime"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/config"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

// resultOf reads a response to a request with the headers that were sent.
func resultOf(resp *http.Response, body []byte, sent config.Headers) wire.Result {
	result := wire.Result{Attributes: []attribute.KeyValue{semconv.HTTPResponseStatusCode(resp.StatusCode)}}
	var mediaType, message string
	if len(body) > 0 {
		mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	}
	if classify.HTTP(resp.StatusCode, "") == classify.Accepted {
		switch mediaType {
		case protobufType:
			result.Rejected, message = encode.PartialSuccess(body)
		case jsonType:
			result.Rejected, message = encode.PartialSuccessJSON(body)
		}
		result.Err = sent.Remark(result.Rejected, message)
		return result
	}

	switch mediaType {
	case protobufType:
		message = encode.StatusMessage(body)
	case jsonType:
		message = encode.StatusMessageJSON(body)
	}
	status := record.HTTPStatus(resp.StatusCode)
	text := status.Error()
	if message = cmp.Or(message, string(body)); message != "" {
		text += ": " + message
	}
	result.Verdict = classify.HTTP(resp.StatusCode, message)
	result.Err = record.Typed(status.ErrorType(), sent.Quote(text))
	result.Hint = retryafter.Parse(resp.Header, time.Now())
	return result
}
