package backend

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Status describes the destinations. Their failures must come from record.Described, since
// the caller holds a lock.
func (g *Group) Status(stopped bool, now time.Time) telemetry.Status {
	var each []telemetry.Status
	for _, m := range g.members {
		each = append(each, m.status(stopped, now))
	}
	whole, next := each[g.active], g.next(now)
	whole.NextTry, whole.WaitSource = each[next].NextTry, each[next].WaitSource
	if len(each) == 1 {
		return whole
	}
	whole.Failover = &telemetry.Failover{Destinations: each, Active: g.active, Since: g.since, AllDown: g.allDown(), Next: next}
	if g.active > 0 {
		whole.Failover.LeftPrimary = g.leftPrimary
	}
	// A switch to a destination that fails too does not end the outage.
	if whole.State == telemetry.StateFailing && g.failingSince.Before(whole.Since) {
		whole.Since = cmp.Or(g.failingSince, whole.Since)
	}
	return whole
}

// next returns the destination in use or, if all are down, the one that Route will choose.
func (g *Group) next(now time.Time) int {
	if !g.allDown() {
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

func (m member) status(stopped bool, now time.Time) telemetry.Status {
	health, limit := m.Condition(), m.Limit()
	status := telemetry.Status{
		Name: m.name, Component: telemetry.ComponentExporter, State: telemetry.StateHealthy, Address: address(m.server),
		Since: health.Since, Failures: health.Failures, MaxFailures: m.cfg.BreakerFailures, RefusesAll: health.RefusesAll, LastTry: m.lastTry,
		Pace: telemetry.Pace{InFlight: m.InFlight(), Latency: m.Latency(), MaxRequestItems: limit.Items, MaxRequestBytes: limit.Bytes},
	}
	status.Pace.MaxInFlight, status.Pace.WindowBytes = m.pace.Allowed(now)
	if stopped {
		status.State = telemetry.StateStopped
	} else if health.Failing {
		status.State = telemetry.StateFailing
	}
	if !stopped && now.Before(health.PausedUntil) {
		status.NextTry, status.WaitSource = health.PausedUntil, health.PausedBy
	}
	if health.Cause != nil {
		status.LastError, status.LastErrorType = record.NotedMessage(health.Cause), record.ErrorType(health.Cause)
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
