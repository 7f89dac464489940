// This is a new user's service, with the README's full setup and contrib's
// instrumentation. It calls itself once, and prints the retry page's data.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/holdfast/holdfast"
)

func main() {
	// Both come before Start, as they would in a package's variables.
	slog.SetDefault(otelslog.NewLogger("service"))
	handler := otelhttp.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		slog.InfoContext(req.Context(), "order placed")
	}), "checkout")
	if err := run(context.Background(), handler); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, handler http.Handler) error {
	tel, err := holdfast.Start(ctx)
	if err != nil {
		return err
	}
	defer tel.Shutdown(context.Background())

	server := httptest.NewServer(handler)
	defer server.Close()
	client := http.Client{Transport: otelhttp.NewTransport(nil)}
	resp, err := client.Get(server.URL)
	if err != nil {
		return err
	}
	page := httptest.NewRecorder()
	tel.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	fmt.Println(page.Body)
	return resp.Body.Close()
}
