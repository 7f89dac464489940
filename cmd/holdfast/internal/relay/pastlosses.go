package relay

import (
	"cmp"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/telemetry"
)

// maxPastExporters is as many names as the page keeps.
const maxPastExporters = 100

// pastLosses remembers what closed tenants' exporters lost. Without it, a tenant
// that comes back would start from zero, and the page would say that nothing is lost.
type pastLosses struct {
	mu     sync.Mutex
	closed []exporterLosses // the oldest first
}

type exporterLosses struct {
	name   string
	losses []telemetry.Loss
}

// remember notes the last status of an exporter.
func (past *pastLosses) remember(s telemetry.Status) {
	if s.Losses == nil {
		return
	}
	past.mu.Lock()
	defer past.mu.Unlock()
	past.closed = append(past.closed, exporterLosses{s.Name, s.Losses.ByReason})
	if len(past.closed) > maxPastExporters {
		past.closed = slices.Delete(past.closed, 0, 1)
	}
}

// reporterOf returns a reporter of p, which takes over what was remembered under its name.
func (past *pastLosses) reporterOf(p *delivery.Pipeline) telemetry.Reporter {
	name := p.Status().Name
	past.mu.Lock()
	defer past.mu.Unlock()
	i := slices.IndexFunc(past.closed, func(e exporterLosses) bool { return e.name == name })
	if i < 0 {
		return p
	}
	earlier := past.closed[i].losses
	past.closed = slices.Delete(past.closed, i, i+1)
	return reopened{p, earlier}
}

// reopened is an exporter whose status includes its predecessors' losses.
type reopened struct {
	*delivery.Pipeline
	earlier []telemetry.Loss
}

func (r reopened) Status() telemetry.Status {
	s := r.Pipeline.Status()
	for _, l := range r.earlier {
		if l.Rejected {
			s.Items.Rejected += l.Items
		} else {
			s.Items.Dropped += l.Items
		}
	}
	s.Losses = cmp.Or(s.Losses, new(telemetry.Losses))
	var all ledger.Losses
	for _, l := range slices.Backward(slices.Concat(s.Losses.ByReason, r.earlier)) {
		all.Add(ledger.Total{Loss: l})
	}
	s.Losses.ByReason = nil
	for _, total := range all {
		s.Losses.ByReason = append(s.Losses.ByReason, total.Loss)
	}
	return s
}
