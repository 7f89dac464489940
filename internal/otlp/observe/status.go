package observe

import (
	"net"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// status describes one destination.
func status(d Destination, health backend.Health, pace telemetry.Pace, stopped bool, now time.Time) telemetry.Status {
	status := telemetry.Status{
		Name: d.Name, Component: telemetry.ComponentExporter, State: telemetry.StateHealthy,
		Since: health.Since, Failures: health.Failures, MaxFailures: d.BreakerFailures, Address: address(d.Server), Pace: pace,
	}
	if stopped {
		status.State = telemetry.StateStopped
	} else if health.Failing {
		status.State = telemetry.StateFailing
	}
	if !stopped && now.Before(health.PausedUntil) {
		status.NextTry, status.WaitSource = health.PausedUntil, health.PausedBy
	}
	if health.Cause != nil {
		status.LastError, status.LastErrorType = record.Message(health.Cause), record.ErrorType(health.Cause)
	}
	return status
}

// address returns the host in a server's attributes, with the port if there is one.
func address(server []attribute.KeyValue) string {
	set := attribute.NewSet(slices.Clone(server)...) // which sorts them
	host, _ := set.Value(semconv.ServerAddressKey)
	if port, ok := set.Value(semconv.ServerPortKey); ok {
		return net.JoinHostPort(host.AsString(), strconv.FormatInt(port.AsInt64(), 10))
	}
	return host.AsString()
}
