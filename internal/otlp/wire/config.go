package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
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
	// Roots, if it is not nil, reads the authorities to trust, or returns nil.
	Roots func() *x509.CertPool

	Headers Headers
	// HeaderFunc, if it is not nil, returns more headers for each attempt.
	HeaderFunc func(context.Context) (map[string]string, error)

	Compression     string // "", "gzip" or "zstd"
	MaxRequestSize  int    // none if zero or less
	MaxResponseSize int64
}

// CurrentTLS returns a copy of TLS that trusts the authorities as they are now. A wire
// calls it for each redial, which follows a failed handshake as it does any failure.
func (c *Config) CurrentTLS() *tls.Config {
	current := cmp.Or(c.TLS, new(tls.Config)).Clone()
	if c.Roots != nil {
		current.RootCAs = cmp.Or(c.Roots(), current.RootCAs)
	}
	return current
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
	return Unsendable(ledger.TooLarge(err)), true
}
