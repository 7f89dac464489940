// Package httpwire sends OTLP requests over HTTP and judges the answers.
package httpwire

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/config"
	"github.com/holdfast/holdfast/transport/otlp/internal/delivery"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

// Wire is a delivery.Wire.
type Wire struct {
	settings *config.Settings
	url      string
	client   *client
}

// New returns a wire that has not connected yet.
func New(s *config.Settings) *Wire {
	return &Wire{settings: s, url: s.URL().String(), client: newClient(s)}
}

// Send implements delivery.Wire.
func (w *Wire) Send(ctx context.Context, r delivery.Request) delivery.Result {
	body, contentType := r.Data, protobufType
	if w.settings.JSON {
		var err error
		if body, err = w.settings.Signal.JSON(body); err != nil {
			return delivery.Result{Verdict: delivery.Refused, Err: record.Typed("encoding", err), Unsent: true}
		}
		contentType = jsonType
	}
	if result, oversized := w.settings.Oversized(len(body)); oversized {
		return result
	}
	headers, err := w.settings.AttemptHeaders(ctx)
	if err != nil {
		return delivery.Result{Verdict: delivery.Retry, Err: err, Unsent: true}
	}
	if r.Redial {
		w.client.redial()
	}
	result := w.post(ctx, headers, contentType, compress(w.settings.Compression, body))
	if r.Resends > 0 {
		result.Attributes = append(result.Attributes, semconv.HTTPRequestResendCount(r.Resends))
	}
	return result
}

func (w *Wire) post(ctx context.Context, headers config.Headers, contentType string, body []byte) delivery.Result {
	// A bytes.Reader gives the request a Content-Length, which some receivers
	// insist on, and lets net/http replay it after a redirect or a GOAWAY.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return delivery.Result{Verdict: delivery.Refused, Err: headers.Redact(err), Unsent: true}
	}
	req.Header.Set("User-Agent", config.UserAgent)
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", contentType)
	if req.Header.Del("Content-Encoding"); w.settings.Compression != "" {
		req.Header.Set("Content-Encoding", w.settings.Compression)
	}

	resp, err := w.client.Do(req)
	if err != nil {
		// Whatever kept the answer away, from DNS to a certificate, is no
		// verdict on the data, and someone may mend it.
		return delivery.Result{Verdict: delivery.Retry, Err: headers.Redact(err)}
	}
	defer resp.Body.Close()
	// The status has been given. A body that breaks off cannot take it back.
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, w.settings.MaxResponseSize))
	result := judge(resp, answer, headers)
	if result.Verdict == delivery.Denied {
		result.Err = fmt.Errorf("%s: %w", w.url, result.Err)
	}
	return result
}

// Close implements delivery.Wire.
func (w *Wire) Close() error {
	w.client.close()
	return nil
}
