package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// storeEvents is the store.Listener. It passes on what the store does by itself.
type storeEvents struct {
	queue        *queue
	scheduler    *schedule.Scheduler
	destinations *backend.Group
	spans        *observe.Spans
	ledger       *ledger.Ledger
	accounts     *accounts
	gaps         *gaps
	forecaster   *forecast.Forecaster
}

func (s *storeEvents) Found(items int) {
	s.ledger.Find(items)
	if !s.scheduler.Behind() {
		s.destinations.ExpectBacklog()
	}
	s.scheduler.Outage(time.Now())
}

func (s *storeEvents) FoundNotes(notes []store.Note) { s.gaps.restore(notes, time.Now()) }

func (s *storeEvents) Loaded(e *store.Entry) { s.queue.track(e, false) }

func (s *storeEvents) Unloaded(e *store.Entry) {
	b := e.Value.(*batch)
	s.scheduler.Withdraw(&b.Batch)
	s.spans.LeftInSpool(&b.spans, time.Now())
}

func (s *storeEvents) Evicted(e *store.Entry, cause error) {
	s.noteLimit(cause)
	s.queue.drop(e.Value.(*batch), cause, time.Now())
}

func (s *storeEvents) Lost(items int, from, to time.Time, cause error) {
	s.noteLimit(cause)
	loss := ledger.Dropped(items, cause)
	s.accounts.lose(loss, nil)
	s.gaps.add(loss.During(from, to))
}

// LostStranded leaves no gap, since the items were not for this backend.
func (s *storeEvents) LostStranded(items int, cause error) {
	s.ledger.Find(items)
	s.accounts.lose(ledger.Dropped(items, cause), nil)
}

// noteLimit tells the forecaster if a loss is for one of the limits.
func (s *storeEvents) noteLimit(cause error) {
	if limit, ok := store.LimitBehind(cause); ok {
		s.forecaster.Overflowed(limit, time.Now())
	}
}
