package view

import (
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// outcomeRunning stands for the outcome of a call in progress.
	outcomeRunning telemetry.Outcome = "running"

	// A call keeps maxAttempts: its first few, which show how the trouble
	// began, and its latest.
	maxAttempts   = 128
	firstAttempts = 16
)

// outcomes are in the order in which they deserve attention.
var outcomes = []telemetry.Outcome{
	outcomeRunning, telemetry.OutcomeDropped, telemetry.OutcomeExhausted, telemetry.OutcomePermanent,
	telemetry.OutcomeOverBudget, telemetry.OutcomeRefused, telemetry.OutcomeCanceled, telemetry.OutcomeRecovered, telemetry.OutcomeOK,
}

var (
	callSize    = sizeOf[call]() + slotOverhead
	attemptSize = sizeOf[attempt]()
)

type call struct {
	slot
	origin
	span
	Outcome telemetry.Outcome `json:"outcome"`
	// Summary and Waits are filled in for a snapshot.
	Summary string `json:"summary"`
	Waits   string `json:"wait_summary,omitzero"`
	// Troubled says that something failed or was lost.
	Troubled    bool      `json:"troubled"`
	Made        int64     `json:"attempts_made"`
	MaxAttempts int64     `json:"max_attempts,omitzero"`
	Items       int64     `json:"items,omitzero"`
	Lost        int64     `json:"lost,omitzero"`
	LossMessage string    `json:"loss_message,omitzero"`
	Attempts    []attempt `json:"attempts"`
}

type attempt struct {
	Number int64 `json:"number"`
	span
	ErrorType  string               `json:"error_type,omitzero"`
	Delay      millis               `json:"delay_ms,omitzero"`
	Wait       millis               `json:"wait_ms,omitzero"`
	WaitSource telemetry.WaitSource `json:"wait_source,omitzero"`
	// WaitEnd is filled in for a snapshot. It is before End+Wait if the next
	// attempt or the call's end cut the wait short.
	WaitEnd  millis `json:"wait_end_ms,omitzero"`
	CutShort bool   `json:"wait_cut_short,omitzero"`
	// Destination and Address are set if an exporter has several.
	Destination string `json:"destination,omitzero"`
	Address     string `json:"address,omitzero"`
	Remaining   *int64 `json:"remaining,omitzero"`
}

func newAttempt(s span) attempt {
	a := attempt{
		span:       s,
		ErrorType:  s.Attributes.text(errorTypeKey),
		Delay:      s.Attributes.duration(telemetry.DelayKey),
		Wait:       s.Attributes.duration(telemetry.WaitKey),
		WaitSource: telemetry.WaitSource(s.Attributes.text(telemetry.WaitSourceKey)),
	}
	a.Number, _ = s.Attributes.count(telemetry.AttemptKey)
	if n, ok := s.Attributes.count(telemetry.RemainingKey); ok {
		a.Remaining = new(n)
	}
	return a
}

// update applies the start or the end of the call's own span.
func (c *call) update(s span) {
	c.span = s
	c.MaxAttempts, _ = s.Attributes.count(telemetry.MaxAttemptsKey)
	c.Items, _ = s.Attributes.count(telemetry.ItemsKey)
	c.Lost, _ = s.Attributes.count(telemetry.LostKey)
	c.LossMessage = s.Attributes.text(telemetry.LossMessageKey)
	if made, ok := s.Attributes.count(telemetry.AttemptsKey); ok {
		c.Made = made
	}
	if s.End == 0 {
		return
	}
	c.Outcome = telemetry.Outcome(s.Attributes.text(telemetry.OutcomeKey))
	if c.Outcome == outcomeRunning || !slices.Contains(outcomes, c.Outcome) {
		// A connection has no outcome, and span limits can drop a call's.
		c.Outcome = telemetry.OutcomeOK
		if s.Failed {
			c.Outcome = telemetry.OutcomePermanent
		}
	}
	c.Troubled = c.Troubled || c.Outcome != telemetry.OutcomeOK || c.Lost > 0
}

// addAttempt applies the start or the end of an attempt's span.
func (c *call) addAttempt(a attempt) {
	c.Made = max(c.Made, a.Number)
	c.Troubled = c.Troubled || a.Failed
	if last := c.last(); last != nil && last.SpanID == a.SpanID {
		*last = a
		return
	}
	if len(c.Attempts) == maxAttempts {
		c.Attempts = slices.Delete(c.Attempts, firstAttempts, firstAttempts+1)
	}
	c.Attempts = append(c.Attempts, a)
}

// last returns the latest attempt, or nil.
func (c *call) last() *attempt {
	if len(c.Attempts) == 0 {
		return nil
	}
	return &c.Attempts[len(c.Attempts)-1]
}

// rejected reports whether the items that the call lost were refused by the backend.
func (c *call) rejected() bool { return c.Outcome == telemetry.OutcomePermanent || !c.Failed }

func (c *call) size() int {
	size := callSize + c.bytes + cap(c.Attempts)*attemptSize
	for i := range c.Attempts {
		size += c.Attempts[i].bytes
	}
	return size
}

// complete fills in what a snapshot's copy of the call has and the store's
// does not.
func (c *call) complete() {
	for i := range c.Attempts {
		a := &c.Attempts[i]
		if a.Destination = a.Attributes.text(telemetry.DestinationKey); a.Destination != "" {
			a.Address = a.Attributes.address()
		}
		if a.WaitSource == "" {
			continue
		}
		a.WaitEnd = a.End + a.Wait
		if i+1 < len(c.Attempts) {
			a.WaitEnd = min(a.WaitEnd, c.Attempts[i+1].Start)
		} else if c.End != 0 {
			a.WaitEnd = min(a.WaitEnd, c.End)
		}
		a.CutShort = a.WaitEnd-a.End < 0.99*a.Wait-1 // beyond what rounding and two clocks explain
	}
	c.Summary, c.Waits = c.summary(), waitSummary(c.Attempts)
}
