package main

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/test/bufconn"

	"github.com/holdfast/holdfast/internal/check"
)

func TestRun(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ln := bufconn.Listen(1 << 16) // in memory, so that the bubble's clock can run
		base := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return ln.DialContext(ctx) }}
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
