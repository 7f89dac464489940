package httpwire

import (
	"cmp"
	"mime"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
	"github.com/holdfast/holdfast/transport/otlp/internal/config"
	"github.com/holdfast/holdfast/transport/otlp/internal/delivery"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
)

func verdictOn(status int) delivery.Verdict {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return delivery.Retry
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return delivery.Denied
	case http.StatusRequestEntityTooLarge:
		return delivery.TooLarge
	}
	switch status / 100 {
	case 2:
		return delivery.Delivered
	case 3: // a redirect that could not be followed is a wrong address
		return delivery.Denied
	}
	return delivery.Refused
}

func judge(resp *http.Response, body []byte, sent config.Headers) delivery.Result {
	result := delivery.Result{
		Verdict:    verdictOn(resp.StatusCode),
		Attributes: []attribute.KeyValue{semconv.HTTPResponseStatusCode(resp.StatusCode)},
	}
	var mediaType, message string
	if len(body) > 0 {
		mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	}
	if result.Verdict == delivery.Delivered {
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
	// The Collector's receiver says this with a 400 instead of a 413.
	if resp.StatusCode == http.StatusBadRequest && strings.Contains(message, "request body too large") {
		result.Verdict = delivery.TooLarge
	}
	result.Err = record.Typed(status.ErrorType(), sent.Quote(text))
	result.Hint = retryafter.Parse(resp.Header, time.Now())
	return result
}
