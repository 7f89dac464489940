package config

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/record"
)

// Messages about headers give neither name nor value: in a malformed entry
// either may be the secret.
var errHeader = errors.New("a header's name or value has characters that the protocol forbids")

// parseHeaders reads "name=value,name=value", with percent-encoded values.
func (s *Settings) parseHeaders(setting, text string) map[string]string {
	headers := map[string]string{}
	for i, entry := range strings.Split(text, ",") {
		name, escaped, found := strings.Cut(entry, "=")
		value, err := url.PathUnescape(escaped)
		switch {
		case strings.TrimSpace(entry) == "":
		case !found || err != nil:
			s.Warn(fmt.Sprintf("entry %d of %s is ignored", i+1, setting), errors.New("want name=value, with % written as %25"))
		default:
			name, value, ok := s.cleanHeader(name, value)
			if ok {
				headers[name] = value
			} else {
				s.Warn(fmt.Sprintf("entry %d of %s is ignored", i+1, setting), errHeader)
			}
		}
	}
	return headers
}

func (s *Settings) usableHeaders(setting string, headers map[string]string) map[string]string {
	usable := make(map[string]string, len(headers))
	for name, value := range headers {
		if name, value, ok := s.cleanHeader(name, value); ok {
			usable[name] = value
		} else {
			s.Warn("an entry of "+setting+" is ignored", errHeader)
		}
	}
	return usable
}

// cleanHeader trims a header, lowers its name, and says if the wire takes it.
func (s *Settings) cleanHeader(name, value string) (_, _ string, ok bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	inName := "abcdefghijklmnopqrstuvwxyz0123456789-_."
	forbidden := func(r rune) bool { return r < ' ' || r > '~' }
	switch {
	case !s.GRPC:
		inName += "!#$%&'*+^`|~"
		forbidden = func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
	case strings.HasSuffix(name, "-bin"): // gRPC encodes these values itself
		return name, value, strings.Trim(name, inName) == ""
	}
	value = strings.TrimSpace(value)
	return name, value, name != "" && strings.Trim(name, inName) == "" && !strings.ContainsFunc(value, forbidden)
}

// Headers are one attempt's own headers, with names in lower case.
type Headers map[string]string

// AttemptHeaders returns the headers for one attempt, not to be changed.
func (s *Settings) AttemptHeaders(ctx context.Context) (Headers, error) {
	if s.HeaderFunc == nil {
		return s.Headers, nil
	}
	fresh, err := s.HeaderFunc(ctx)
	headers := maps.Clone(s.Headers)
	for name, value := range fresh {
		name, value, ok := s.cleanHeader(name, value)
		if !ok && err == nil {
			err = errHeader
		}
		headers[name] = value
	}
	if err != nil {
		return nil, record.Typed("headers", Headers(headers).Redact(fmt.Errorf("WithHeaderFunc: %w", err)))
	}
	return headers, nil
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
