package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/setting"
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
	certPEM, certErr := readPEM(k.CertFile)
	keyPEM, keyErr := readPEM(k.KeyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil && bytes.Contains(keyPEM, []byte("ENCRYPTED")) { // in its type, or its Proc-Type header
		return fmt.Errorf("the key in %s is encrypted; decrypt it with `openssl pkey`", k.KeyFile)
	}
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
	text, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// readPEM returns the text of a file that has at least one PEM block.
func readPEM(path string) ([]byte, error) {
	// Such a "path" must not be in an error, since it may be the key.
	if strings.Contains(path, "-----BEGIN") {
		return nil, errors.New("want the name of a PEM file, and not its text")
	}
	text, err := setting.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		return text, nil
	}
	if _, err := asn1.Unmarshal(text, new([]asn1.RawValue)); err == nil {
		return nil, fmt.Errorf("%s is DER or PKCS #12; convert it to PEM with openssl", path)
	}
	return nil, fmt.Errorf("%s holds no PEM block, with its BEGIN and END on lines of their own", path)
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
