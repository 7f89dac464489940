package wire

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
)

// Config is the settings that every protocol has.
type Config struct {
	Signal *encode.Signal
	TLS    *tls.Config

	Headers Headers
	// HeaderFunc, if it is not nil, returns more headers for each attempt.
	HeaderFunc func(context.Context) (map[string]string, error)

	Compression     string // "", "gzip" or "zstd"
	MaxRequestSize  int    // none if zero or less
	MaxResponseSize int64
}

// AttemptHeaders returns the headers for one attempt over HTTP or gRPC, not to be
// changed.
func (c *Config) AttemptHeaders(ctx context.Context, grpc bool) (Headers, error) {
	if c.HeaderFunc == nil {
		return c.Headers, nil
	}
	fresh, err := c.HeaderFunc(ctx)
	headers := make(Headers, len(c.Headers)+len(fresh))
	maps.Copy(headers, c.Headers)
	for name, value := range fresh {
		name, value, ok := cleanHeader(name, value, grpc)
		if !ok && err == nil {
			err = ErrHeader
		}
		headers[name] = value // even a bad one, so that it is redacted
	}
	if err != nil {
		return nil, record.Typed("headers", headers.Redact(setting.Invalid("WithHeaderFunc", err)))
	}
	return headers, nil
}

// Oversized returns the result of a request whose encoded size is over its own
// limit or MaxRequestSize.
func (c *Config) Oversized(r Request, size int) (Result, bool) {
	var err error
	switch {
	case c.MaxRequestSize > 0 && size > c.MaxRequestSize:
		err = fmt.Errorf("the request has %d bytes, and WithMaxRequestSize allows %d", size, c.MaxRequestSize)
	case r.MaxBytes > 0 && size > r.MaxBytes:
		err = fmt.Errorf("the request has %d bytes, and one of several batches may have %d", size, r.MaxBytes)
	default:
		return Result{}, false
	}
	return Unsent(TooLarge, ledger.TooLarge(err)), true
}
