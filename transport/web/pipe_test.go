package web_test

import (
	"io"
	"log"
	"net/http"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
)

// overEachProtocol runs test in a bubble for HTTP/1.1 and for HTTP/2. serve starts
// a real server in memory, and returns a real transport to it.
func overEachProtocol(t *testing.T, test func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper)) {
	for name, h2 := range map[string]bool{"h1": false, "h2": true} {
		t.Run(name, func(t *testing.T) {
			var protocols http.Protocols
			protocols.SetHTTP1(!h2)
			protocols.SetUnencryptedHTTP2(h2)
			check.InBubble(t, func(t *testing.T) {
				test(t, func(h http.HandlerFunc) http.RoundTripper {
					ln := memnet.Listen()
					server := &http.Server{Handler: h, Protocols: &protocols, ErrorLog: log.New(io.Discard, "", 0)}
					go func() { _ = server.Serve(ln) }()
					base := &http.Transport{Protocols: &protocols, DialContext: ln.DialContext}
					t.Cleanup(func() {
						base.CloseIdleConnections()
						server.Close()
					})
					return base
				})
			})
		})
	}
}

func send(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // HTTP/1.1 notices a client's leaving only after this
	<-r.Context().Done()
}
