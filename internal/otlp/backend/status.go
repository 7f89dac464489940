package backend

import (
	"net"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// A Snapshot is a group's state at one moment.
type Snapshot struct {
	active int
	since  time.Time
	each   []snapshot
}

type snapshot struct {
	of     *Destination // of which only the settings are read
	health Health
	pace   telemetry.Pace
}

// Snapshot returns the group's state.
func (g *Group) Snapshot(now time.Time) Snapshot {
	s := Snapshot{active: g.active, since: g.since}
	for _, m := range g.members {
		s.each = append(s.each, m.snapshot(now))
	}
	return s
}

func (d *Destination) snapshot(now time.Time) snapshot {
	requests, bytes := d.pace.Allowed(now)
	return snapshot{d, d.Condition(), telemetry.Pace{
		InFlight: d.InFlight(), MaxInFlight: requests, WindowBytes: bytes, Latency: d.Latency(),
		MaxRequestItems: d.Limit().Items, MaxRequestBytes: d.Limit().Bytes,
	}}
}

// Status describes the destinations of the exporter with that name. It calls the Error
// method of the latest failures, which may be the program's, so no lock may be held.
func (s Snapshot) Status(name string, stopped bool, now time.Time) telemetry.Status {
	var each []telemetry.Status
	for _, d := range s.each {
		each = append(each, d.status(stopped, now))
	}
	whole := each[s.active]
	whole.Name = name
	if len(each) > 1 {
		whole.Failover = &telemetry.Failover{Destinations: each, Active: s.active, Since: s.since}
	}
	return whole
}

func (s snapshot) status(stopped bool, now time.Time) telemetry.Status {
	health := s.health
	status := telemetry.Status{
		Name: s.of.name, Component: telemetry.ComponentExporter, State: telemetry.StateHealthy,
		Since: health.Since, Failures: health.Failures, MaxFailures: s.of.cfg.BreakerFailures, Address: address(s.of.server), Pace: s.pace,
		RefusesAll: health.RefusesAll,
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
