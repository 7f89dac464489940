package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
)

func TestRun(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ln := memnet.Listen() // in memory, so that the bubble's clock can run
		base := &http.Transport{DialContext: ln.DialContext}
		defer base.CloseIdleConnections()

		var out strings.Builder
		check.NoError(t, run(&out, ln, base))
		check.Equal(t, "output", out.String(), `GET /api/orders
  502 Bad Gateway
  502 Bad Gateway
  502 Bad Gateway
  503 Service Unavailable, Retry-After: 1
  200 OK
GET /api/orders
  200 OK
GET /api/orders
  429 Too Many Requests, Retry-After: 1
  200 OK
GET /healthz
  200 OK
`)
	})
}
