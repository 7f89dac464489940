package checkcmd

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

// noData is a request of any signal: one resource, with no attributes and no
// items. A body of no bytes would mean the same, but gateways refuse that.
var noData = []byte{0x0a, 0x00}

// An outcome is what came of one request.
type outcome struct {
	wire.Result
	// askedForCertificate says that the server wanted the client's. Under TLS 1.3
	// its refusal comes after the handshake, and may look like any lost connection.
	askedForCertificate bool
}

// probe sends the destination one request that holds no data, as an exporter would.
func probe(ctx context.Context, d config.Destination) outcome {
	var asked atomic.Bool
	if d.UsesTLS() {
		d.TLS = noteCertificateRequest(d.TLS, &asked)
	}
	w, err := exporter.Dial(&d)
	if err != nil {
		return outcome{Result: wire.Unsent(err)}
	}
	defer w.Close()
	ctx, cancel := context.WithTimeout(ctx, d.Backend.AttemptTimeout)
	defer cancel()
	result := w.Send(ctx, wire.Request{Data: noData})
	return outcome{result, asked.Load()}
}

// noteCertificateRequest returns a copy of base that notes a request for its certificate.
func noteCertificateRequest(base *tls.Config, asked *atomic.Bool) *tls.Config {
	c := new(tls.Config)
	if base != nil {
		c = base.Clone()
	}
	own := c.GetClientCertificate
	c.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked.Store(true)
		if own != nil {
			return own(info)
		}
		return new(tls.Certificate), nil
	}
	return c
}

// status returns the HTTP status as a number or the gRPC code by its name, or ""
// if the server gave no failure.
func (o outcome) status() string {
	if o.NoAnswer || o.Failure() == nil {
		return ""
	}
	return record.ErrorType(o.Err)
}

// text returns the text of the error and of all its causes. It is for matching
// only, since the causes are not redacted.
func (o outcome) text() (text string) {
	for err := o.Err; err != nil; err = errors.Unwrap(err) {
		text += err.Error() + "\n"
	}
	return text
}
