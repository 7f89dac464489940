// Package chi_test shows holdfast's middleware on a chi route group.
package chi_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

func TestGuardingARouteGroup(t *testing.T) {
	limiter, breaker := resilience.NewLimiter(1.0/3600, 4), resilience.NewBreaker(2, time.Hour)
	health := func(http.ResponseWriter, *http.Request) {}
	order := func(w http.ResponseWriter, r *http.Request) {
		switch chi.URLParam(r, "id") {
		case "broken":
			w.WriteHeader(http.StatusBadGateway)
		case "cursed":
			panic("boom")
		}
	}

	r := chi.NewRouter()
	r.Get("/healthz", health)
	r.Route("/api", func(r chi.Router) {
		r.Use(web.RateLimit(limiter), web.Circuit(breaker))
		r.Get("/orders/{id}", order)
	})

	rec := spantest.New()
	server := httptest.NewServer(otelhttp.NewHandler(middleware.Recoverer(r), "server", otelhttp.WithTracerProvider(rec.TracerProvider)))
	defer server.Close()
	for _, step := range []struct {
		path       string
		status     int
		retryAfter bool
	}{
		{"/api/orders/1", 200, false},
		{"/api/orders/broken", 502, false},
		{"/api/orders/cursed", 500, false},
		{"/api/orders/1", 503, true},
		{"/healthz", 200, false},
		{"/api/orders/1", 429, true},
		{"/healthz", 200, false},
	} {
		resp, err := server.Client().Get(server.URL + step.path)
		check.NoError(t, err)
		resp.Body.Close()
		check.Equal(t, step.path, resp.StatusCode, step.status)
		check.Equal(t, "has Retry-After", resp.Header.Get("Retry-After") != "", step.retryAfter)
	}
	server.Close() // waits for the last span to end
	check.Equal(t, "refusals", rec.With(telemetry.RefusedByKey).Strings(telemetry.RefusedByKey), []string{"breaker", "limiter"})
}
