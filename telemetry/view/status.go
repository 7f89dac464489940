package view

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

// componentReceiver is the part of the relay that answers senders.
const componentReceiver telemetry.Component = "receiver"

// recentLoss is how long after a loss an exporter still counts as losing data.
const recentLoss = 30 * second

// status is a telemetry.Status with its text made safe, and with the phrases
// that the page and the text timeline share.
type status struct {
	label
	State         telemetry.State      `json:"state"`
	Since         millis               `json:"since_ms,omitzero"`
	Failures      int64                `json:"failures"`
	MaxFailures   int64                `json:"max_failures,omitzero"`
	LastError     string               `json:"last_error,omitzero"`
	LastErrorType string               `json:"last_error_type,omitzero"`
	StatusCode    string               `json:"status_code,omitzero"`
	NextTry       millis               `json:"next_try_ms,omitzero"`
	WaitSource    telemetry.WaitSource `json:"wait_source,omitzero"`
	Items         *items               `json:"items,omitzero"`
	Load          *load                `json:"load,omitzero"`
	// Streak is Failures and MaxFailures as a phrase, such as "3 failures in a
	// row, 7 from giving up".
	Streak string `json:"streak,omitzero"`
	// Activity is what a component in trouble is doing now.
	Activity string `json:"activity,omitzero"`
	// Warning is why a component deserves a look even if it is not failing.
	Warning string `json:"warning,omitzero"`

	Address  string    `json:"address,omitzero"`
	Pace     *pace     `json:"pace,omitzero"`
	Failover *failover `json:"failover,omitzero"`
	Queue    *queue    `json:"queue,omitzero"`
	Forecast *forecast `json:"forecast,omitzero"`
	*lossList
	SetAside *setAside `json:"set_aside,omitzero"`
	Crash    *crash    `json:"crash,omitzero"`
	History  *history  `json:"history,omitzero"`
}

// lossList is behind a pointer, never nil, to keep status comparable. The check of
// the public API demands that, since it reaches status through TimelineOption.
type lossList struct {
	Losses   []loss     `json:"losses,omitzero"`
	Stranded []stranded `json:"stranded,omitzero"`
}

type items struct {
	Delivered int64 `json:"delivered"`
	Rejected  int64 `json:"rejected"`
	Dropped   int64 `json:"dropped"`
	Queued    int64 `json:"queued"`
	Resent    int64 `json:"resent,omitzero"`
}

func (n *items) lost() int64 { return n.Rejected + n.Dropped }

func newStatus(from *telemetry.Status, w *wording, now millis) status {
	s := newCondition(from, w)
	if from.Component == telemetry.ComponentExporter {
		s.Items = new(items(from.Items))
		s.Failover = newFailover(from.Failover, w)
		s.Queue = newQueue(from.Queue)
		s.Losses = newLosses(from.Losses, w)
		s.Forecast = newForecast(from.Forecast, &s, now)
		s.SetAside, s.Stranded = newSetAside(from.SetAside), newStranded(from.Stranded, now)
		s.Crash = newCrash(from.Crash, now)
		s.Warning = s.warning(now)
	}
	if from.Component == telemetry.ComponentBulkhead {
		s.Load = newLoad(from.Load, now)
	}
	if s.State == telemetry.StateShedding {
		s.Warning = "shedding load"
	}
	s.Activity = s.activity(now)
	return s
}

// newCondition copies the part of a status that a destination has too.
func newCondition(from *telemetry.Status, w *wording) status {
	s := status{
		label:         label{clean(from.Name), telemetry.Component(clean(string(from.Component)))},
		State:         telemetry.State(clean(string(from.State))),
		Since:         instant(from.Since),
		Failures:      int64(from.Failures),
		MaxFailures:   int64(from.MaxFailures),
		LastError:     w.message(from.LastError),
		LastErrorType: clean(from.LastErrorType),
		StatusCode:    statusCode(from.LastErrorType),
		NextTry:       instant(from.NextTry),
		WaitSource:    telemetry.WaitSource(clean(string(from.WaitSource))),
		Address:       clean(from.Address),
		Pace:          newPace(from.Pace),
		lossList:      new(lossList),
	}
	s.Streak = s.streak()
	return s
}

// streak gives the number of failures in a row, and how many more reach the limit.
func (s *status) streak() string {
	if s.Failures == 0 {
		return ""
	}
	if s.Component == componentReceiver { // it takes other requests between them
		return plural(s.Failures, "request") + " refused lately"
	}
	text := plural(s.Failures, "failure") + " in a row"
	left := s.MaxFailures - s.Failures
	switch {
	case left <= 0:
	case s.Component == telemetry.ComponentListener:
		text += ", " + number(left) + " from giving up"
	case s.State == telemetry.StateClosed:
		text += ", " + number(left) + " from opening"
	}
	return text
}

func (s *status) activity(now millis) string {
	failingExporter := s.State == telemetry.StateFailing && s.Items != nil
	switch {
	case failingExporter && s.Pace != nil && s.Pace.InFlight > 0:
		return "Trying now"
	case failingExporter && s.Items.Queued == 0: // the end of its wait will bring no try
		return "Idle, last try failed"
	case s.NextTry != 0:
		return fmt.Sprintf("Next try in %v, chosen by the %s", s.NextTry-now, s.WaitSource)
	case failingExporter:
		return "Waiting to try again"
	case s.State == telemetry.StateHalfOpen:
		return "One call may pass, as a probe"
	case s.State == telemetry.StateGaveUp:
		return "It accepts no more connections"
	case s.State == telemetry.StateFailing && s.Component == telemetry.ComponentListener:
		return "Waiting for a connection"
	}
	return ""
}

func (s *status) warning(now millis) string {
	switch {
	case s.losingData(now):
		return "losing data"
	case s.fallingBehind():
		return "falling behind"
	case s.onFallback():
		return "on a fallback"
	case s.Items.lost() > 0:
		return "lost data earlier"
	case s.SetAside != nil:
		return "has data set aside"
	case len(s.Stranded) > 0:
		return "has stranded data"
	}
	return ""
}

// losingData reports a recent loss, unless the exporter has since recovered or
// switched to a destination that works.
func (s *status) losingData(now millis) bool {
	if len(s.Losses) == 0 {
		return false
	}
	last, recovered := s.Losses[0].Last, s.Since
	if s.Failover != nil {
		recovered = max(recovered, s.Failover.Since)
	}
	return now-last < recentLoss && (failing(s.State) || last >= recovered)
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
	return !failing(s.State) && f != nil && (f.Trend == telemetry.TrendNotShrinking || f.LossAt != 0)
}

func failing(state telemetry.State) bool {
	switch state {
	case telemetry.StateFailing, telemetry.StateGaveUp, telemetry.StateOpen, telemetry.StateHalfOpen:
		return true
	}
	return false
}
