package breaker

import (
	"container/list"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
)

var errSlow = record.Typed("slow_call", errors.New("a call had no result within the limit for slow calls"))

// slowCalls holds the calls that are being timed against Config.SlowAfter. They
// all have the same limit, so the list is in order of expiry. There is no timer:
// whoever takes the breaker's lock first counts the calls that have expired.
//
// The methods that change a call do nothing if there is no limit.
type slowCalls struct {
	limit   time.Duration
	running list.List // of *call
}

// A call is what a permit knows besides its ticket. Calls that are not timed share
// one, which keeps a Permit small enough for registers.
type call struct {
	breaker *Breaker

	// The rest is guarded by the breaker's lock.
	ticket  circuit.Ticket
	span    trace.SpanContext
	expires time.Time
	element *list.Element // nil while the call is paused, and once it is counted
	pauses  int
	counted bool
}

func (b *Breaker) startCall(ticket circuit.Ticket, span trace.SpanContext) *call {
	if b.slow.limit <= 0 {
		return &b.untimed
	}
	c := &call{breaker: b, ticket: ticket, span: span, pauses: 1}
	b.slow.resume(c)
	return c
}

func (s *slowCalls) pause(c *call) {
	if s.limit <= 0 {
		return
	}
	if c.pauses++; c.element != nil {
		s.running.Remove(c.element)
		c.element = nil
	}
}

// resume gives c the whole limit again, once every pause has ended.
func (s *slowCalls) resume(c *call) {
	if s.limit <= 0 {
		return
	}
	if c.pauses--; c.pauses == 0 && !c.counted {
		c.expires, c.element = time.Now().Add(s.limit), s.running.PushBack(c)
	}
}

// finish stops timing c. It returns false if c has been counted already.
func (s *slowCalls) finish(c *call) bool {
	if s.limit <= 0 {
		return true
	}
	s.pause(c)
	first := !c.counted
	c.counted = true
	return first
}

// nextExpired finishes and returns the call that expired first, if any has.
func (s *slowCalls) nextExpired() *call {
	if s.running.Len() == 0 {
		return nil
	}
	c := s.running.Front().Value.(*call)
	if time.Now().Before(c.expires) {
		return nil
	}
	s.finish(c)
	return c
}
