package target

import (
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/record"
)

// Hidden stands in for a secret, as it does in the exporters' errors.
const Hidden = "[redacted]"

// Address returns where the destination's requests go, fit to be shown.
func Address(d *config.Destination) string {
	if d.GRPC {
		return Safe(d, d.Host)
	}
	return Safe(d, d.URL().String())
}

// Safe returns text as one printable line, without the tokens in the
// destination's path. The wires have removed its headers' values already.
func Safe(d *config.Destination, text string) string {
	for _, token := range d.PathTokens() {
		text = strings.ReplaceAll(text, token, Hidden)
	}
	return record.Clean(text)
}
