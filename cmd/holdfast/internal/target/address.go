package target

import (
	"regexp"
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

// pathToken matches a part of a path that is too long and too mixed to be a word.
// Some backends take their token there.
var pathToken = regexp.MustCompile(`[^/]{20,}`)

// Safe returns text as one printable line, without the tokens in the
// destination's path. The wires have removed its headers' values already.
func Safe(d *config.Destination, text string) string {
	for _, token := range pathToken.FindAllString(d.Path+"/"+d.URL().Path, -1) {
		if strings.ContainsAny(token, "0123456789") {
			text = strings.ReplaceAll(text, token, Hidden)
		}
	}
	return record.Clean(text)
}
