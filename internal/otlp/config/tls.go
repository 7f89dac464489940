package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// KeyPair is a certificate that is read again for every handshake.
type KeyPair struct {
	CertFile, KeyFile string
	latest            atomic.Pointer[tls.Certificate]
}

// Load reads the files.
func (k *KeyPair) Load() error {
	if k.CertFile == "" || k.KeyFile == "" {
		return errors.New("want both a certificate file and a key file")
	}
	cert, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
	if err == nil {
		k.latest.Store(&cert)
	}
	return err
}

// Certificate returns the pair as it is now.
func (k *KeyPair) Certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	// The two files are not replaced at once, so a load can fail for a moment.
	// The pair before serves until then; if it has expired, the handshake's
	// failure is reported and the batch kept.
	_ = k.Load()
	return k.latest.Load(), nil
}

// A rootsFile holds the authorities to trust, which may change while a program runs.
type rootsFile struct {
	path   string
	latest atomic.Pointer[x509.CertPool]
}

func (f *rootsFile) load() error {
	roots, err := loadRoots(f.path)
	if err == nil {
		f.latest.Store(roots)
	}
	return err
}

// roots returns the authorities as they are now. While the file cannot be read, as
// when it is being replaced, those before serve. It is nil if there were none.
func (f *rootsFile) roots() *x509.CertPool {
	_ = f.load()
	return f.latest.Load()
}

func loadRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// tlsConfig returns TLS, which it creates if there is none.
func (d *Destination) tlsConfig() *tls.Config {
	if d.TLS == nil {
		d.TLS = new(tls.Config)
	}
	return d.TLS
}

func (d *Destination) completeTLS(p *Problems) {
	if pair := d.ClientCertificate; pair != nil {
		if err := pair.Load(); err != nil {
			p.Fail("WithClientCertificate", err)
		}
		if d.HTTPClient != nil && !d.GRPC {
			p.Fail("WithClientCertificate", errors.New("has no effect beside WithHTTPClient; configure the client's transport"))
		}
		d.tlsConfig().GetClientCertificate = pair.Certificate
	}
	// For gRPC, as in the official exporters, TLS settings win instead.
	if d.Insecure && d.TLS != nil && !d.GRPC {
		p.Fail("WithTLSClientConfig, WithClientCertificate or "+prefix+"*CERTIFICATE",
			errors.New("the endpoint is plain HTTP, by its http:// scheme, WithInsecure or "+prefix+"INSECURE"))
	}
}
