package tcp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// Dialer dials again when a dial fails. It is safe for concurrent use, and the
// zero value is the same as NewDialer().
type Dialer struct {
	settings settings
}

// NewDialer returns a Dialer with those options.
func NewDialer(opts ...Option) *Dialer { return &Dialer{settings{}.with(opts)} }

// DialContext connects as net.Dialer's method does, and retries with the policy's
// backoff. The default is 3 tries, with waits that double from 100 ms. It retries
// every error but a malformed address, an unknown network, an untrusted
// certificate and a peer that does not speak TLS.
//
// The connection comes back unwrapped, and outlives ctx. An error is as
// [resilience.AttemptIf] describes, and is a net.Error if the last failure was.
//
// The method fits http.Transport.DialContext. net/http lets a dial go on after
// its request has ended, so use a policy with a limit there.
//
// Beneath web.NewTransport, the attempts of the two multiply, and the transport's
// budget counts only its own.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dial := func(ctx context.Context) (net.Conn, error) { return d.dialOnce(ctx, network, address) }
	conn, err := resilience.AttemptIf(ctx, d.settings.policy, dial, worthRedialing, d.callOptions(address)...)
	return conn, asNetError(err)
}

func (d *Dialer) dialOnce(ctx context.Context, network, address string) (net.Conn, error) {
	dial := d.settings.dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	var conn net.Conn
	err := d.settings.attemptTimeout.Run(ctx, func(ctx context.Context) (err error) {
		conn, err = dial(ctx, network, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (d *Dialer) callOptions(address string) []resilience.Option {
	s := &d.settings
	opts := []resilience.Option{
		resilience.WithName(cmp.Or(s.source.Name, "tcp.dial")),
		resilience.WithAttributes(append(record.Server(address), telemetry.ComponentKey.String(string(telemetry.ComponentDialer)))...),
		option.WithProviders(&s.source),
	}
	if s.jitter {
		opts = append(opts, option.WithJitter)
	}
	return opts
}

// worthRedialing reports whether another dial might end differently. A name that
// is not found might: a service's name often appears only when it is ready.
func worthRedialing(err error) bool {
	return !has[*net.AddrError](err) && !has[net.UnknownNetworkError](err) && !has[*net.ParseError](err) &&
		!has[*tls.CertificateVerificationError](err) && !has[tls.RecordHeaderError](err)
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// asNetError keeps the reason for stopping from hiding a net.Error. Callers of a
// dialer, url.Error among them, assert that type without unwrapping.
func asNetError(err error) error {
	if _, direct := err.(net.Error); direct || !has[net.Error](err) { //nolint:errorlint // the assertion that those callers make
		return err
	}
	return &dialError{err}
}

type dialError struct{ error }

func (e *dialError) Unwrap() error   { return e.error }
func (e *dialError) Timeout() bool   { return timeout.Caused(e.error) }
func (e *dialError) Temporary() bool { return false }
