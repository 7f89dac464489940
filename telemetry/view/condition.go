package view

import (
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// recentLoss is how long after a loss an exporter still counts as losing data.
	recentLoss = 30 * second
	// longestQuotaPause is as long as a rate limit makes a sender wait. A longer pause is an outage.
	longestQuotaPause = minute

	warningFallback = "on a fallback"
)

// A tone is how much attention something needs.
type tone string

const (
	toneGood   tone = "good"
	toneIdle   tone = "idle"
	toneUnsure tone = "unsure"
	toneBad    tone = "bad"
)

// A phase is what has been so since a time, as the start of a sentence that the time ends.
type phase struct {
	Text string `json:"text"`
	Time millis `json:"time_ms,omitzero"`
}

// judge decides what every view says of s, from the fields that were copied into it.
func (s *status) judge(now millis) {
	s.Warning = s.warning(now)
	s.Tone, s.Condition = toneIdle, stateText(s.State)
	switch {
	case s.State == telemetry.StateHalfOpen:
		s.Tone = toneUnsure
	case s.down():
		s.Tone = toneBad
	case s.State == telemetry.StateStopped:
	case s.Warning != "":
		s.Tone, s.Condition = toneUnsure, s.Warning
	case s.State == telemetry.StateHealthy || s.State == telemetry.StateClosed:
		s.Tone = toneGood
	}
	s.Phase, s.Activity = s.phase(), s.activity(now)
}

func failing(state telemetry.State) bool {
	switch state {
	case telemetry.StateFailing, telemetry.StateGaveUp, telemetry.StateOpen, telemetry.StateHalfOpen:
		return true
	}
	return false
}

// down reports a failure that is more than the pace of a rate limit.
func (s *status) down() bool { return failing(s.State) && !s.throttled() }

// throttled reports that the backend is taking a backlog, between pauses that it asks for.
func (s *status) throttled() bool {
	asked := s.WaitSource == telemetry.WaitServer || slices.Contains([]string{"429", "RESOURCE_EXHAUSTED"}, s.StatusCode)
	return asked && s.Forecast.draining() && s.NextTry-s.Since <= longestQuotaPause
}

func (s *status) warning(now millis) string {
	switch {
	case s.State == telemetry.StateShedding:
		return "shedding load"
	case len(s.Refusals) > 0:
		return "refused requests earlier"
	case s.Items == nil:
		return ""
	case s.losingData(now):
		return "losing data"
	case s.fallingBehind():
		return "falling behind"
	case s.onFallback():
		return warningFallback
	case s.catchingUp():
		return "catching up"
	case s.deferred > 0:
		return "has deferred data"
	case s.Lost > 0 || s.has(diskDeleted):
		return "lost data earlier"
	case s.has(diskSetAside):
		return "has data set aside"
	case s.has(diskStranded):
		return "has stranded data"
	case s.crash != "":
		return "recovered from a crash"
	}
	return ""
}

// losingData reports a recent loss, unless the exporter has since recovered or
// switched to a destination that works.
func (s *status) losingData(now millis) bool {
	last, recovered := lastLoss(s.Losses), s.Since
	if s.Failover != nil {
		recovered = max(recovered, s.Failover.Since)
	}
	return last != 0 && now-last < recentLoss && s.State != telemetry.StateStopped && (failing(s.State) || last >= recovered)
}

// rejecting reports that the present failure is one that loses the batch, so
// that the queue is no protection.
func (s *status) rejecting() bool {
	return failing(s.State) && slices.ContainsFunc(s.Losses, func(l loss) bool {
		return l.Rejected && l.Reason == s.LastErrorType && l.Last > s.Since-second // a loss may be noted before its failure
	})
}

func (s *status) onFallback() bool { return s.Failover != nil && s.Failover.Active > 0 }

// fallingBehind reports a backend that works, but too slowly.
func (s *status) fallingBehind() bool {
	f := s.Forecast
	return !s.down() && f != nil && (f.Trend == telemetry.TrendNotShrinking || f.LossAt != 0)
}

func (s *status) catchingUp() bool { return !s.down() && s.Forecast != nil && !s.fallingBehind() }

func (s *status) phase() phase {
	since := func(text, without string) phase {
		if s.Since == 0 {
			return phase{Text: without}
		}
		return phase{text + " since", s.Since}
	}
	switch lost := lastLoss(s.Losses); {
	case s.State == telemetry.StateStopped:
		return phase{Text: "Stopped"}
	case s.State == telemetry.StateShedding:
		return since("Refusing calls", "Refusing calls")
	case s.Load != nil || len(s.Refusals) > 0 && !s.down():
		return since("No refusal", "No refusal so far")
	case s.State == telemetry.StateClosed && s.Failures > 0:
		return phase{Text: "Calls still pass"}
	case s.down():
		return since("Failing", "Failing")
	case s.onFallback():
		return phase{"On a fallback since", s.Failover.LeftPrimary}
	case s.Forecast != nil && s.Queue != nil && s.Queue.Oldest != 0:
		return phase{"The backlog goes back to", s.Queue.Oldest}
	case s.throttled():
		return since("Told to slow down", "Told to slow down")
	case lost != 0 && lost >= s.Since:
		return phase{"Last loss at", lost}
	case s.deferred > 0 || len(s.Losses) > 0 || s.Failures > 0:
		return since("No outage", "No outage so far")
	case s.Items != nil && *s.Items == (items{}):
		return since("No failure", "Nothing to send so far")
	}
	return since("No failure", "No failure so far")
}
