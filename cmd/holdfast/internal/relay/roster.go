package relay

import (
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

// maxClosedShown bounds the closed tenants on the page.
var maxClosedShown = 100

// A roster keeps on the page the open tenants, and the closed ones that have lost data
// or left some in the spool. It is safe for concurrent use.
type roster struct {
	recorder *view.Recorder

	mu      sync.Mutex
	entries []*rosterEntry // the oldest first
	// unwatchNote is nil unless the page says that it leaves tenants out.
	unwatchNote func()
}

// A rosterEntry has a tenant's exporter for each signal.
type rosterEntry struct {
	id        tenantID
	exporters []*shownExporter
}

func (e *rosterEntry) any(test func(*shownExporter) bool) bool {
	return slices.ContainsFunc(e.exporters, test)
}

func (r *roster) index(id tenantID) int {
	return slices.IndexFunc(r.entries, func(e *rosterEntry) bool { return e.id == id })
}

// exportersOf returns a tenant's exporters, and adds them if need be.
func (r *roster) exportersOf(id tenantID) []*shownExporter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.index(id); i >= 0 {
		return r.entries[i].exporters
	}
	e := &rosterEntry{id: id}
	for range encode.Signals {
		e.exporters = append(e.exporters, &shownExporter{recorder: r.recorder})
	}
	r.entries = append(r.entries, e)
	return e.exporters
}

// has reports whether the tenant is on the roster.
func (r *roster) has(id tenantID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.index(id) >= 0
}

// full reports whether there is no room for another closed tenant that has data.
func (r *roster) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	closed := 0
	for _, e := range r.entries {
		if !e.any((*shownExporter).isOpen) && e.any((*shownExporter).hasData) {
			closed++
		}
	}
	return closed >= maxClosedShown
}

// ids returns the tenants on the roster.
func (r *roster) ids() (ids []tenantID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		ids = append(ids, e.id)
	}
	return ids
}

// trim forgets the closed tenants of which nothing is shown. Of too many others, the
// oldest go, and first those without data. No tenant may be being opened.
func (r *roster) trim() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var withData, without []*rosterEntry
	r.entries = slices.DeleteFunc(r.entries, func(e *rosterEntry) bool { return !e.any((*shownExporter).isShown) })
	for _, e := range r.entries {
		switch {
		case e.any((*shownExporter).isOpen):
		case e.any((*shownExporter).hasData):
			withData = append(withData, e)
		default:
			without = append(without, e)
		}
	}
	closed := slices.Concat(without, withData)
	for _, e := range closed[:max(len(closed)-maxClosedShown, 0)] {
		for _, exporter := range e.exporters {
			exporter.hide()
		}
		r.entries = slices.Delete(r.entries, r.index(e.id), r.index(e.id)+1)
	}
}

// leaveOut has the page say how many closed tenants with data it has no room for.
func (r *roster) leaveOut(tenants int, spool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwatchNote != nil {
		r.unwatchNote()
	}
	if r.unwatchNote = nil; tenants > 0 {
		r.unwatchNote = r.recorder.Watch(&fixedStatus{
			Name: "relay.tenants", Component: "spool", State: telemetry.StateStopped,
			Stranded: &telemetry.Stranded{Dir: spool, Reason: fmt.Sprintf("The page has no room for the data of %d more closed tenants", tenants)},
		})
	}
}

type fixedStatus telemetry.Status

func (s *fixedStatus) Status() telemetry.Status { return telemetry.Status(*s) }
