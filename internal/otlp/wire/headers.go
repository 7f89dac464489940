package wire

import (
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/record"
)

// ErrHeader gives neither name nor value: in a malformed header either may be the
// secret.
var ErrHeader = errors.New("a header's name or value has characters that the protocol forbids")

// Headers are a request's own headers, with names in lower case.
type Headers map[string]string

// Add trims a header and adds it. It reports whether HTTP, or gRPC, allows the
// header, and adds nothing if not.
func (h Headers) Add(name, value string, grpc bool) (ok bool) {
	name, value, ok = cleanHeader(name, value, grpc)
	if ok {
		h[name] = value
	}
	return ok
}

func cleanHeader(name, value string, grpc bool) (_, _ string, ok bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	inName := "abcdefghijklmnopqrstuvwxyz0123456789-_."
	forbidden := func(r rune) bool { return r < ' ' || r > '~' }
	switch {
	case !grpc:
		inName += "!#$%&'*+^`|~"
		forbidden = func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
	case strings.HasSuffix(name, "-bin"): // gRPC encodes these values itself
		return name, value, strings.Trim(name, inName) == ""
	}
	value = strings.TrimSpace(value)
	return name, value, name != "" && strings.Trim(name, inName) == "" && !strings.ContainsFunc(value, forbidden)
}

// Redact returns err with text that is safe to show.
func (h Headers) Redact(err error) error { return &redactedError{h.redact(err.Error()), err} }

// Quote returns a server's text as an error that is safe to show.
func (h Headers) Quote(text string) error { return errors.New(h.redact(text)) }

// redact also removes the values of h, because servers like to quote the token
// that they turn down.
func (h Headers) redact(text string) string {
	// Anything shorter is no secret, and would be found inside other words.
	const shortestSecret = 4
	var secrets []string
	for _, value := range h {
		secrets = append(secrets, spellings(value)...)
	}
	// Longest first, since one may be part of another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return record.Clean(text)
}

// spellings returns the ways in which a server may quote a header's value.
func spellings(value string) []string {
	// The last word is the credential, where a scheme comes first.
	credential := value[strings.LastIndexByte(value, ' ')+1:]
	all := []string{value, credential, url.QueryEscape(credential), strings.ReplaceAll(credential, "/", `\/`)}
	if decoded, err := base64.StdEncoding.DecodeString(credential); err == nil && strings.HasPrefix(strings.ToLower(value), "basic ") {
		// Some backends take their token as the user.
		user, password, _ := strings.Cut(string(decoded), ":")
		all = append(all, user, password)
	}
	return all
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

// Remark returns what a collector said in a partial success, or nil if it said
// nothing.
func (h Headers) Remark(rejected int64, message string) error {
	switch {
	case message != "":
		return h.Quote(message)
	case rejected > 0:
		return errors.New("the collector gave no reason")
	}
	return nil
}
