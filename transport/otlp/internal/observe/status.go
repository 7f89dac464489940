package observe

import (
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
)

// Status describes a destination's health. It calls the Error method of the
// latest failure, which may be the application's, so no lock may be held.
func Status(health destination.Health, stopped bool, now time.Time) telemetry.Status {
	status := telemetry.Status{Component: telemetry.ComponentExporter, State: telemetry.StateHealthy, Since: health.Since, Failures: health.Failures}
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
