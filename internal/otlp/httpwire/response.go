package httpwire

import (
	"cmp"
	"mime"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
)

// resultOf reads a response to a request that was sent with those headers.
func resultOf(resp *http.Response, body []byte, sent wire.Sent, headers wire.Headers) wire.Result {
	result := wire.Result{Attributes: []attribute.KeyValue{semconv.HTTPResponseStatusCode(resp.StatusCode)}}
	var mediaType, message string
	if len(body) > 0 {
		mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	}
	if resp.StatusCode/100 == 2 {
		switch mediaType {
		case protobufType:
			result.Rejected, message = decode.PartialSuccess(body)
		case jsonType:
			result.Rejected, message = decode.PartialSuccessJSON(body)
		}
		result.WebPage, result.Err = mediaType == "text/html", headers.Remark(result.Rejected, message)
		return result
	}

	switch {
	case mediaType == jsonType:
		message = decode.StatusMessageJSON(body)
	case mediaType == protobufType, decode.IsStatus(body): // Loki does not label its protobuf
		message = decode.StatusMessage(body)
	}
	status := record.HTTPStatus(resp.StatusCode)
	text := status.Error()
	message = cmp.Or(message, string(body))
	if message != "" {
		text += ": " + message
	}
	result.Meaning = wire.HTTPMeaning(resp.StatusCode, message, sent)
	result.Err = record.Typed(status.ErrorType(), headers.Quote(text))
	result.Hint = retryafter.Parse(resp.Header, time.Now())
	return result
}

// suggestsWrongURL reports whether a status suggests a wrong URL or credentials for
// it, so that the error should name the URL.
func suggestsWrongURL(status int) bool {
	return status/100 == 3 || status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound
}
