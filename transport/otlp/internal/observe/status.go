package observe

import (
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
)

// status describes one destination.
func status(d Destination, health destination.Health, stopped bool, now time.Time) telemetry.Status {
	status := telemetry.Status{
		Name: d.Name, Component: telemetry.ComponentExporter, State: telemetry.StateHealthy,
		Since: health.Since, Failures: health.Failures, MaxFailures: d.BreakerFailures,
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
		status.LastError = record.Message(health.Cause)
	}
	return status
}
