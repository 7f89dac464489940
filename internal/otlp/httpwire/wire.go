// Package httpwire sends OTLP requests over HTTP and reads the answers.
package httpwire

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

// Wire is a wire.Wire.
type Wire struct {
	settings *config.Settings
	url      *url.URL
	client   *client
}

// New returns a wire that has not connected yet.
func New(s *config.Settings) *Wire {
	return &Wire{settings: s, url: s.URL(), client: newClient(s)}
}

// Send implements wire.Wire.
func (w *Wire) Send(ctx context.Context, r wire.Request) wire.Result {
	body, contentType := r.Data, protobufType
	if w.settings.JSON {
		var err error
		if body, err = w.settings.Signal.JSON(body); err != nil {
			return wire.Unsent(wire.Refused, ledger.Unencodable(err))
		}
		contentType = jsonType
	}
	if result, oversized := w.settings.Oversized(r, len(body)); oversized {
		return result
	}
	headers, err := w.settings.AttemptHeaders(ctx)
	if err != nil {
		return wire.Unsent(wire.NotNow, err)
	}
	if r.Redial {
		w.client.redial()
	}
	result := w.post(ctx, r.Sent, headers, contentType, compress(w.settings.Compression, body))
	if r.Resends > 0 {
		result.Attributes = append(result.Attributes, semconv.HTTPRequestResendCount(r.Resends))
	}
	return result
}

func (w *Wire) post(ctx context.Context, sent wire.Sent, headers config.Headers, contentType string, body []byte) wire.Result {
	shared := &sharedBody{body: body}
	defer shared.end()
	target := *w.url // a user's transport may edit it
	req := (&http.Request{Method: http.MethodPost, URL: &target, Host: target.Host, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}).WithContext(ctx)
	// Some receivers insist on a Content-Length. GetBody lets net/http replay
	// the request after a redirect or a GOAWAY.
	req.ContentLength, req.GetBody = int64(len(body)), shared.open
	req.Body, _ = shared.open()
	req.Header = http.Header{"User-Agent": {config.UserAgent}}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	// net/http takes the host from the request, not from its headers. And it
	// unpacks an answer only if the Accept-Encoding is its own.
	req.Host = cmp.Or(headers["host"], req.Host)
	req.Header.Del("Host")
	req.Header.Del("Accept-Encoding")
	req.Header.Set("Content-Type", contentType)
	req.Header.Del("Content-Encoding")
	if w.settings.Compression != "" {
		req.Header.Set("Content-Encoding", w.settings.Compression)
	}

	resp, err := w.client.Do(req)
	if err != nil {
		return wire.NoAnswer(headers.Redact(err), shared.wasRead())
	}
	defer resp.Body.Close()
	// The status has been given. A body that breaks off cannot take it back.
	var answer []byte
	if resp.Body != http.NoBody {
		answer, _ = io.ReadAll(io.LimitReader(resp.Body, w.settings.MaxResponseSize))
	}
	result := resultOf(resp, answer, sent, headers)
	if blamesAddress(resp.StatusCode) {
		result.Err = fmt.Errorf("%s: %w", w.url, result.Err)
	}
	return result
}

// Close implements wire.Wire.
func (w *Wire) Close() error {
	w.client.close()
	return nil
}
