package relay

import (
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

// A shownExporter is one signal of a tenant as the page has it. It outlasts the tenant's
// pipelines, so that closing a tenant hides neither its losses nor its data.
type shownExporter struct {
	recorder *view.Recorder
	tally    spool.Tally
	survey   spool.Survey

	mu       sync.Mutex
	pipeline *delivery.Pipeline // nil while the tenant is closed
	// past has the losses of the pipelines that have closed, and what they left.
	past    telemetry.Status
	path    string // of its spool; empty until it is named
	unwatch func() // nil while it is not shown
}

// name gives it what it must know even if no pipeline is ever opened.
func (e *shownExporter) name(s *config.Settings) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.past.Name, e.past.Component, e.past.State = s.Source.Name, telemetry.ComponentExporter, telemetry.StateStopped
	e.past.Target, e.path = s.Store.Target, s.Store.SpoolDir
}

func (e *shownExporter) opened(p *delivery.Pipeline) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pipeline = p
	e.show(true)
}

func (e *shownExporter) closed() {
	last := e.Status()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pipeline, e.past.Losses, e.past.SetAside = nil, last.Losses, last.SetAside
	e.past.LastError, e.past.LastErrorType = last.LastError, last.LastErrorType
}

// look reads what the closed tenant has in the spool. It is for one goroutine at a time.
func (e *shownExporter) look() {
	e.tally.Update(e.path)
	aside, waiting := e.tally.Describe(e.path), spool.DescribeStranded(e.path, e.survey.Update(e.path))
	if waiting != nil {
		waiting.Reason = "its tenant is closed, and waits for one of the places of --max-tenants"
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.past.SetAside, e.past.Stranded = aside, waiting
	// Without a status, the spans of its last failure would say that it is failing still.
	e.show(waiting != nil || aside != telemetry.SetAside{} || e.past.Losses != nil || e.past.LastError != "")
}

func (e *shownExporter) hide() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.show(false)
}

func (e *shownExporter) show(shown bool) {
	if shown && e.unwatch == nil {
		e.unwatch = e.recorder.Watch(e)
	} else if !shown && e.unwatch != nil {
		e.unwatch()
		e.unwatch = nil
	}
}

func (e *shownExporter) isShown() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unwatch != nil
}

func (e *shownExporter) isOpen() bool {
	p, _ := e.state()
	return p != nil
}

func (e *shownExporter) hasData() bool {
	_, past := e.state()
	return past.Stranded != nil || past.SetAside.Items > 0
}

func (e *shownExporter) state() (*delivery.Pipeline, telemetry.Status) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pipeline, e.past
}

// Status implements telemetry.Reporter.
func (e *shownExporter) Status() telemetry.Status {
	p, past := e.state()
	s := past
	if s.Losses = nil; p != nil {
		s = p.Status()
	}
	if past.Losses == nil {
		return s
	}
	losses := past.Losses.ByReason
	for _, l := range losses {
		if l.Rejected {
			s.Items.Rejected += l.Items
		} else {
			s.Items.Dropped += l.Items
		}
	}
	if s.Losses != nil {
		losses = slices.Concat(s.Losses.ByReason, losses)
	}
	var all ledger.Losses
	for _, l := range slices.Backward(losses) {
		all.Add(ledger.Total{Loss: l})
	}
	s.Losses = all.Describe()
	return s
}

// History implements telemetry.HistoryReporter.
func (e *shownExporter) History() telemetry.History {
	if p, _ := e.state(); p != nil {
		return p.History()
	}
	return telemetry.History{}
}
