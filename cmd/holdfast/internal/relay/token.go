package relay

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/setting"
)

// No flag takes the token itself, since every user can read a command line.
const tokenVariable = "HOLDFAST_RELAY_TOKEN"

// A token is the digest of what senders must present, or nil if they need nothing.
// Digests are compared, so that the time taken does not tell its length.
type token []byte

func loadToken(file string) (token, error) {
	source := tokenVariable
	text, isSet := os.LookupEnv(tokenVariable)
	if file != "" {
		content, err := setting.ReadFile(file)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // the "path" may be the token
		}
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		source, text, isSet = "--token-file", string(content), true
	}
	if !isSet {
		return nil, nil
	}
	// A secret that failed to arrive must not leave the relay open.
	words := strings.Fields(setting.Clean(text))
	if len(words) > 0 && strings.EqualFold(words[0], "bearer") {
		words = words[1:]
	}
	if len(words) != 1 {
		return nil, fmt.Errorf("%s: want one token, without spaces; found %d words", source, len(words))
	}
	return digest(setting.Clean(words[0])), nil
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func (t token) check(header http.Header) error {
	if t == nil {
		return nil
	}
	scheme, given, _ := strings.Cut(header.Get("Authorization"), " ")
	switch {
	case !strings.EqualFold(scheme, "bearer"):
		return receive.Refuse(http.StatusUnauthorized, "token", "want an Authorization header with a bearer token")
	case subtle.ConstantTimeCompare(digest(strings.TrimSpace(given)), t) != 1:
		return receive.Refuse(http.StatusUnauthorized, "token", "the bearer token is wrong")
	}
	return nil
}
