package httpwire

import (
	"bytes"
	"cmp"
	"errors"
	"mime"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
)

var errWebPage = record.Typed("web_page", errors.New("the response is a web page, so this is no OTLP endpoint"))

// resultOf reads a response to a request that was sent with those headers.
func resultOf(resp *http.Response, body []byte, headers wire.Headers) wire.Result {
	result := wire.Result{Attributes: []attribute.KeyValue{semconv.HTTPResponseStatusCode(resp.StatusCode)}}
	var mediaType, message string
	if len(body) > 0 {
		mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	}
	if wire.HTTPMeaning(resp.StatusCode, "").Verdict == wire.Accepted {
		if result.WebPage = isHTML(mediaType, body); result.WebPage {
			result.Meaning, result.Err = wire.NoOTLP, errWebPage
			return result
		}
		switch mediaType {
		case protobufType:
			result.Rejected, message = decode.PartialSuccess(body)
		case jsonType:
			result.Rejected, message = decode.PartialSuccessJSON(body)
		}
		result.Err = headers.Remark(result.Rejected, message)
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
	result.Meaning = wire.HTTPMeaning(resp.StatusCode, message)
	result.Err = record.Typed(status.ErrorType(), headers.Quote(text))
	result.Hint = retryafter.Parse(resp.Header, time.Now())
	return result
}

// isHTML reports whether a body is a document, and not just a word that is labeled as one.
func isHTML(mediaType string, body []byte) bool {
	return mediaType == "text/html" && bytes.ContainsRune(body, '<') || strings.HasPrefix(http.DetectContentType(body), "text/html")
}

// suggestsWrongURL reports whether a status suggests a wrong URL or credentials for
// it, so that the error should name the URL.
func suggestsWrongURL(status int) bool {
	return status/100 == 3 || status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound
}
