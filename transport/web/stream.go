package web

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/felixge/httpsnoop"
)

// streamHooks calls began each time that a handler flushes or hijacks.
func streamHooks(began func()) httpsnoop.Hooks {
	return httpsnoop.Hooks{
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				began()
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				err := next()
				if !errors.Is(err, http.ErrNotSupported) {
					began()
				}
				return err
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, rw, err := next()
				if err == nil {
					began()
				}
				return conn, rw, err
			}
		},
	}
}

// withFlushAndHijack adds those methods to a writer that offers them only
// through Unwrap. Otherwise an http.ResponseController would unwrap past the
// hooks, and the start of a stream would go unseen.
func withFlushAndHijack(w http.ResponseWriter) http.ResponseWriter {
	switch w.(type) {
	case http.Flusher, http.Hijacker, io.ReaderFrom:
	case interface{ Unwrap() http.ResponseWriter }:
		return controllerWriter{w}
	}
	return w
}

type controllerWriter struct{ http.ResponseWriter }

func (c controllerWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c controllerWriter) FlushError() error {
	return http.NewResponseController(c.ResponseWriter).Flush()
}

func (c controllerWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
