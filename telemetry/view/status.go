package view

import "github.com/holdfast/holdfast/telemetry"

// componentReceiver is the part of the relay that answers senders.
const componentReceiver telemetry.Component = "receiver"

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
	// Condition is the state or the warning, whichever matters more.
	Condition string `json:"condition"`
	Tone      tone   `json:"tone"`
	Phase     phase  `json:"phase,omitzero"`

	Address  string    `json:"address,omitzero"`
	LastTry  millis    `json:"last_try_ms,omitzero"`
	Pace     *pace     `json:"pace,omitzero"`
	Failover *failover `json:"failover,omitzero"`
	Queue    *queue    `json:"queue,omitzero"`
	Forecast *forecast `json:"forecast,omitzero"`
	// Lost is what was dropped, or rejected and not sent again.
	Lost int64 `json:"lost,omitzero"`
	*lists
	SetAside *setAside `json:"set_aside,omitzero"`
	History  *history  `json:"history,omitzero"`

	deferred, sentAgain int64
	// crash is a sentence, if the runtime ended an earlier process.
	crash string
}

// lists is behind a pointer, never nil, to keep status comparable. The check of
// the public API demands that, since it reaches status through TimelineOption.
type lists struct {
	Facts    []fact    `json:"facts,omitzero"`
	Losses   []loss    `json:"losses,omitzero"`
	Refusals []refusal `json:"refusals,omitzero"`
	OnDisk   []onDisk  `json:"on_disk,omitzero"`
}

type items struct {
	Delivered int64 `json:"delivered"`
	Rejected  int64 `json:"rejected"`
	Dropped   int64 `json:"dropped"`
	Queued    int64 `json:"queued"`
	Resent    int64 `json:"resent,omitzero"`
}

func newStatus(from *telemetry.Status, w *wording, now millis) status {
	s := newCondition(from, w)
	s.Refusals, s.OnDisk = newRefusals(from.Refusals, w), newOnDisk(from, w, now)
	switch from.Component {
	case telemetry.ComponentExporter:
		s.addDelivery(from, w, now)
	case telemetry.ComponentBulkhead:
		s.Load = newLoad(from.Load, now)
	default:
	}
	s.judge(now)
	return s
}

// addDelivery adds what only an exporter has.
func (s *status) addDelivery(from *telemetry.Status, w *wording, now millis) {
	s.Items, s.Queue, s.SetAside = new(items(from.Items)), newQueue(from.Queue), newSetAside(from.SetAside, s.OnDisk)
	s.Failover, s.Facts = newFailover(from.Failover, w, now), newFacts(from, w, now)
	s.deferred, s.sentAgain = from.Deferred.Items, min(from.SetAside.Sent, s.Items.Rejected)
	s.Lost, s.Losses = s.Items.Dropped+s.Items.Rejected-s.sentAgain, newLosses(from.Losses, w)
	for i := range s.Losses {
		if l := &s.Losses[i]; l.Rejected && s.sentAgain == s.Items.Rejected && s.sentAgain > 0 {
			l.SentAgain, l.Summary = true, l.Summary+", and sent again"
		}
	}
	if s.Forecast = newForecast(from.Forecast); s.Forecast != nil {
		s.Forecast.describe(s, now)
	}
	if from.Crash != nil && from.Crash.Message != "" {
		s.crash = describeCrash(from.Crash, now)
	}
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
		LastTry:       instant(from.LastTry),
		lists:         new(lists),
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
