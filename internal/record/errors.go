package record

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// Typed gives err an error.type of the caller's choosing, which must come from
// a small set.
func Typed(errorType string, err error) error { return &typedError{errorType: errorType, error: err} }

// Described notes the type and the message of err, so that they can be had under a lock,
// where no method of the program's errors may run.
func Described(err error) error { return &typedError{ErrorType(err), Message(err), err} }

// NotedMessage returns the message that Described has noted in err, or "".
func NotedMessage(err error) string {
	e, ok := errors.AsType[*typedError](err)
	for ; ok; e, ok = e.error.(*typedError) { //nolint:errorlint // what lies deeper may be the program's
		if e.message != "" {
			return e.message
		}
	}
	return ""
}

type typedError struct {
	errorType string
	message   string
	error
}

func (e *typedError) ErrorType() string { return e.errorType }
func (e *typedError) Unwrap() error     { return e.error }

// HTTPStatus is an HTTP status as an error. Its error.type is its number.
type HTTPStatus int

func (s HTTPStatus) Error() string {
	return strings.TrimSpace("HTTP " + s.ErrorType() + " " + http.StatusText(int(s)))
}

// ErrorType returns the status's number.
func (s HTTPStatus) ErrorType() string { return strconv.Itoa(int(s)) }

func errorType(err error) attribute.KeyValue { return semconv.ErrorTypeKey.String(ErrorType(err)) }

// ErrorType names the kind of err in a way that is fit for a metric label.
func ErrorType(err error) string {
	type typed interface {
		error
		ErrorType() string
	}
	if e, ok := errors.AsType[typed](err); ok {
		return e.ErrorType()
	}
	if errors.Is(err, context.Canceled) {
		return "canceled"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "dns"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return strings.ReplaceAll(errno.Error(), " ", "_")
	}
	if e, ok := errors.AsType[net.Error](err); errors.Is(err, context.DeadlineExceeded) || ok && e.Timeout() {
		return "timeout"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "eof"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "tls"
	}
	return fmt.Sprintf("%T", rootCause(err))
}

// rootCause follows the chain to its end, taking the last of several branches
// because messages put the cause last.
func rootCause(err error) error {
	for {
		next := errors.Unwrap(err)
		if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) > 0 {
			branches := joined.Unwrap()
			next = branches[len(branches)-1]
		}
		if next == nil {
			return err
		}
		err = next
	}
}

const maxMessageBytes = 1024

var (
	urlUserInfo = regexp.MustCompile(`(://)[^\s/?#"]*@`)
	urlQuery    = regexp.MustCompile(`(://[^\s?#"]*)[?#][^\s"]*`)
)

// Message returns the text of err as Clean leaves it.
func Message(err error) string { return Clean(err.Error()) }

// Clean makes untrusted text fit for a span or a log line: one short line of
// printable UTF-8, in which URLs have no user info and no query. The result
// shares no memory with text, so keeping it does not pin a large answer.
func Clean(text string) string {
	// Cut generously first, to bound the work. The final cut comes after
	// redaction, which a cut inside a URL's user info would defeat.
	text = text[:min(len(text), 16*maxMessageBytes)]
	text = urlQuery.ReplaceAllString(urlUserInfo.ReplaceAllString(text, "$1"), "$1")
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes] + "…"
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(text))
}
