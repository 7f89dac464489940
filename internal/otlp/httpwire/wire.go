// Package httpwire sends OTLP requests over HTTP and reads the responses.
package httpwire

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

// Config is a wire's settings.
type Config struct {
	wire.Config
	URL  *url.URL
	JSON bool
	// NeedsHeaders refuses a redirect to another host, which would get no headers.
	NeedsHeaders bool

	// Client, if it is not nil, overrides TLS and the fields below.
	Client           *http.Client
	Proxy            func(*http.Request) (*url.URL, error) // nil for the environment's
	IdleConnections  int
	HandshakeTimeout time.Duration
}

// Wire is a wire.Wire.
type Wire struct {
	cfg    Config
	client *client
}

// New returns a wire that has not connected yet.
func New(cfg Config) *Wire { return &Wire{cfg, newClient(cfg)} }

// Send implements wire.Wire.
func (w *Wire) Send(ctx context.Context, r wire.Request) wire.Result {
	body, contentType := content(inMemory(r.Data)), protobufType
	if w.cfg.JSON {
		var err error
		if body, err = newJSONContent(w.cfg.Signal, r.Data); err != nil {
			return wire.Unsendable(ledger.Unencodable(err))
		}
		contentType = jsonType
	}
	if result, oversized := w.cfg.Oversized(r, body.Size()); oversized {
		return result
	}
	headers, err := w.cfg.AttemptHeaders(ctx, false)
	if err != nil {
		return wire.Unsent(err)
	}
	if r.Redial {
		w.client.redial()
	}
	result := w.post(ctx, headers, contentType, compress(w.cfg.Compression, body))
	if r.Resends > 0 {
		result.Attributes = append(result.Attributes, semconv.HTTPRequestResendCount(r.Resends))
	}
	return result
}

func (w *Wire) post(ctx context.Context, headers wire.Headers, contentType string, body content) wire.Result {
	shared := &sharedBody{content: body}
	defer shared.end()
	target := *w.cfg.URL // a user's transport may edit it
	req := (&http.Request{Method: http.MethodPost, URL: &target, Host: target.Host, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}).WithContext(ctx)
	// Some receivers insist on a Content-Length. GetBody lets net/http replay
	// the request after a redirect or a GOAWAY.
	req.ContentLength, req.GetBody = int64(body.Size()), shared.open
	req.Body, _ = shared.open()
	req.Header = http.Header{"User-Agent": {wire.UserAgent}}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	// net/http takes the host from the request, not from its headers. And it
	// decompresses a response only if the Accept-Encoding is its own.
	req.Host = cmp.Or(headers["host"], req.Host)
	req.Header.Del("Host")
	req.Header.Del("Accept-Encoding")
	req.Header.Set("Content-Type", contentType)
	req.Header.Del("Content-Encoding")
	if w.cfg.Compression != "" {
		req.Header.Set("Content-Encoding", w.cfg.Compression)
	}

	resp, err := w.client.Do(req)
	if err != nil {
		return wire.NoAnswer(headers.Redact(err), shared.wasRead())
	}
	defer resp.Body.Close()
	// The status stands, even if the body is cut short.
	var answer []byte
	if resp.Body != http.NoBody {
		answer, _ = io.ReadAll(io.LimitReader(resp.Body, w.cfg.MaxResponseSize))
	}
	result := resultOf(resp, answer, headers)
	if suggestsWrongURL(resp.StatusCode) {
		result.Err = fmt.Errorf("%s: %w", w.cfg.URL, result.Err)
	}
	return result
}

// Close implements wire.Wire.
func (w *Wire) Close() error {
	w.client.close()
	return nil
}
