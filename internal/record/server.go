package record

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Refused notes on the span in ctx which component refused the request.
func Refused(ctx context.Context, by telemetry.Component) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(telemetry.RefusedByKey.String(string(by)))
	}
}

// Server returns server.address and, if hostPort has a port, server.port.
func Server(hostPort string) []attribute.KeyValue {
	return address(semconv.ServerAddressKey, semconv.ServerPortKey, hostPort)
}

// GRPCServer is Server for a gRPC target. The address is the target's last
// part; a query or an authority may be secret.
func GRPCServer(target string) []attribute.KeyValue {
	target, _, _ = strings.Cut(target, "?")
	return Server(target[strings.LastIndexAny(target, "/@")+1:])
}

func address(hostKey, portKey attribute.Key, hostPort string) []attribute.KeyValue {
	host, port, _ := net.SplitHostPort(hostPort)
	if n, err := strconv.Atoi(port); err == nil {
		return []attribute.KeyValue{hostKey.String(host), portKey.Int(n)}
	}
	return []attribute.KeyValue{hostKey.String(hostPort)}
}

// Connection is the span of one accepted connection.
type Connection struct{ span trace.Span }

// BeginConnection starts a root span for a connection from peer, which may be
// nil, and returns ctx with that span in it.
func (s *Source) BeginConnection(ctx context.Context, peer net.Addr, at time.Time) (context.Context, *Connection) {
	attrs := s.spanAttributes()
	if peer != nil {
		attrs = append(attrs, address(semconv.NetworkPeerAddressKey, semconv.NetworkPeerPortKey, peer.String())...)
	}
	opts := append(startOptions(at, attrs), trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindServer))
	ctx, span := s.tracer().Start(ctx, telemetry.ConnectionSpan, opts...)
	return ctx, &Connection{span}
}

// End ends the span of a connection whose handler returned.
func (c *Connection) End() { c.span.End() }

// Panicked ends the span of a connection whose handler panicked with err.
func (c *Connection) Panicked(err error, stack []byte) {
	c.span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(
		semconv.ExceptionMessageKey.String(Message(err)),
		semconv.ExceptionStacktraceKey.String(string(stack))))
	endSpan(c.span, Typed("panic", err), time.Time{})
}
