//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const requestsPerSecond = 200

// These attributes tell the service's log records, and its series, apart.
const (
	requestKey = "request.id"
	routeKey   = "http.route"
	paymentKey = "payment"
)

// A service is a small shop that makes spans, logs and metrics, and exports one
// of the three. It is named after its exporter.
type service struct {
	name     string
	pipeline *pipeline
	traces   *sdktrace.TracerProvider
	metrics  *sdkmetric.MeterProvider
	logs     *sdklog.LoggerProvider
}

func newService(name string, p *pipeline) *service {
	res := resource.NewSchemaless(attribute.String("service.name", name))
	return &service{
		name:     name,
		pipeline: p,
		traces:   sdktrace.NewTracerProvider(append(p.traces, sdktrace.WithResource(res))...),
		metrics:  sdkmetric.NewMeterProvider(append(p.metrics, sdkmetric.WithResource(res))...),
		logs:     sdklog.NewLoggerProvider(append(p.logs, sdklog.WithResource(res))...),
	}
}

func (s *service) handler() http.Handler {
	tracer := s.traces.Tracer("shop")
	logger := otelslog.NewLogger("shop", otelslog.WithLoggerProvider(s.logs))
	orders, _ := s.metrics.Meter("shop").Int64Counter("shop.orders") // It fails only on a malformed name.

	mux := http.NewServeMux()
	mux.HandleFunc("GET /cart", func(w http.ResponseWriter, r *http.Request) {
		logger.InfoContext(r.Context(), "cart shown", requestKey, r.Header.Get("Request-Id"))
		fmt.Fprintln(w, "3 items")
	})
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		ctx, span := tracer.Start(r.Context(), "charge")
		defer span.End()
		payment := r.FormValue("payment")
		orders.Add(ctx, 1, metric.WithAttributes(attribute.String(paymentKey, payment)))
		logger.InfoContext(ctx, "order placed", requestKey, r.Header.Get("Request-Id"), paymentKey, payment)
		w.WriteHeader(http.StatusCreated)
	})
	return otelhttp.NewHandler(mux, "shop", otelhttp.WithTracerProvider(s.traces), otelhttp.WithMeterProvider(s.metrics))
}

var visits = []struct{ method, target string }{
	{http.MethodGet, "/cart"},
	{http.MethodPost, "/orders?payment=card"},
	{http.MethodGet, "/cart"},
	{http.MethodPost, "/orders?payment=invoice"},
}

// run handles a steady stream of requests until done is closed, and then shuts
// down. If ctx ends, it shuts down without waiting for delivery.
func (s *service) run(ctx context.Context, done <-chan struct{}) {
	defer s.shutdown(ctx)
	handler := s.handler()
	ticker := time.NewTicker(time.Second / requestsPerSecond)
	defer ticker.Stop()
	for id := 0; ; id++ {
		select {
		case <-ctx.Done():
			return
		case <-done:
			return
		case <-ticker.C:
		}
		visit := visits[id%len(visits)]
		req := httptest.NewRequest(visit.method, visit.target, nil)
		req.Header.Set("Request-Id", strconv.Itoa(id))
		handler.ServeHTTP(httptest.NewRecorder(), req)
	}
}

func (s *service) shutdown(ctx context.Context) {
	// Shutdown gives up on a backlog after a few seconds without progress, which
	// a busy machine can cause. A backlog that never clears shows in the results.
	if stats := s.pipeline.stats; stats != nil {
		_ = eventually(ctx, func(context.Context) error {
			if queued := stats().Queued; queued > 0 {
				return fmt.Errorf("%d items are queued", queued)
			}
			return nil
		})
	}
	// A provider that is given an ended context may leave its exporter running,
	// so an aborted run still allows a moment.
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = sleep(stopping, time.Second)
		cancel()
	})()
	for _, shutdown := range []func(context.Context) error{s.traces.Shutdown, s.metrics.Shutdown, s.logs.Shutdown} {
		if err := shutdown(stopping); err != nil {
			otel.Handle(err)
		}
	}
}
