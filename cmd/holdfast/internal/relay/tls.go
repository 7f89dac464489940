package relay

import (
	"crypto/tls"
	"fmt"

	"github.com/holdfast/holdfast/internal/otlp/config"
)

// loadTLS returns nil if there is no certificate.
func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	pair := &config.KeyPair{CertFile: certFile, KeyFile: keyFile}
	if err := pair.Load(); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Certificate(nil) }}, nil
}
