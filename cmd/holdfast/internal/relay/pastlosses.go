package relay

import (
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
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
	if s.Losses == nil {
		s.Losses = new(telemetry.Losses)
	}
	all := s.Losses.ByReason
	for _, l := range r.earlier {
		if l.Rejected {
			s.Items.Rejected += l.Items
		} else {
			s.Items.Dropped += l.Items
		}
		if i := slices.IndexFunc(all, func(other telemetry.Loss) bool { return other.Rejected == l.Rejected && other.Reason == l.Reason }); i >= 0 {
			all[i].Items, all[i].First = all[i].Items+l.Items, l.First
		} else {
			all = append(all, l)
		}
	}
	s.Losses.ByReason = all
	return s
}
