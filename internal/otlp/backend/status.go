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
	// failover lacks its Destinations, which each stands for.
	failover     telemetry.Failover
	each         []snapshot
	failingSince time.Time
}

type snapshot struct {
	of      *Destination // of which only the settings are read
	health  Health
	pace    telemetry.Pace
	lastTry time.Time
}

// Snapshot returns the group's state.
func (g *Group) Snapshot(now time.Time) Snapshot {
	s := Snapshot{failover: telemetry.Failover{Active: g.active, Since: g.since, AllDown: g.members[g.active].down, Next: g.next(now)}}
	if s.failingSince = g.failingSince; g.active > 0 {
		s.failover.LeftPrimary = g.leftPrimary
	}
	for _, m := range g.members {
		s.each = append(s.each, m.snapshot(now))
	}
	return s
}

// next returns the destination in use or, if all are down, the one that Route will choose.
func (g *Group) next(now time.Time) int {
	if !g.members[g.active].down {
		return g.active
	}
	wait := func(i int) time.Duration { return max(g.members[i].Health().PausedUntil.Sub(now), 0) }
	next := (g.last + 1) % len(g.members)
	for turn := range g.members {
		if i := (g.last + 1 + turn) % len(g.members); wait(i) < wait(next) {
			next = i
		}
	}
	return next
}

func (m member) snapshot(now time.Time) snapshot {
	requests, bytes := m.pace.Allowed(now)
	return snapshot{m.Destination, m.Condition(), telemetry.Pace{
		InFlight: m.InFlight(), MaxInFlight: requests, WindowBytes: bytes, Latency: m.Latency(),
		MaxRequestItems: m.Limit().Items, MaxRequestBytes: m.Limit().Bytes,
	}, m.lastTry}
}

// Status describes the destinations of the exporter with that name. It calls the Error
// method of the latest failures, which may be the program's, so no lock may be held.
func (s Snapshot) Status(name string, stopped bool, now time.Time) telemetry.Status {
	var each []telemetry.Status
	for _, d := range s.each {
		each = append(each, d.status(stopped, now))
	}
	whole, next := each[s.failover.Active], each[s.failover.Next]
	whole.Name, whole.NextTry, whole.WaitSource = name, next.NextTry, next.WaitSource
	if len(each) > 1 {
		whole.Failover, s.failover.Destinations = &s.failover, each
		// A switch to a destination that fails too does not end the outage.
		if whole.State == telemetry.StateFailing && !s.failingSince.IsZero() && s.failingSince.Before(whole.Since) {
			whole.Since = s.failingSince
		}
	}
	return whole
}

func (s snapshot) status(stopped bool, now time.Time) telemetry.Status {
	health := s.health
	status := telemetry.Status{
		Name: s.of.name, Component: telemetry.ComponentExporter, State: telemetry.StateHealthy,
		Since: health.Since, Failures: health.Failures, MaxFailures: s.of.cfg.BreakerFailures, Address: address(s.of.server), Pace: s.pace,
		RefusesAll: health.RefusesAll, LastTry: s.lastTry,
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
