package view

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/holdfast/holdfast/telemetry"
)

// String writes a length of time with no more digits than a reader needs.
func (m millis) String() string {
	short := func(n millis, unit string) string {
		digits := 0
		if n < 10 {
			digits = 1
		}
		return strings.TrimSuffix(strconv.FormatFloat(float64(n), 'f', digits, 64), ".0") + " " + unit
	}
	seconds := int64(math.Round(float64(m / second)))
	switch {
	case m > 0 && m < 0.05:
		return "<0.1 ms"
	case m < second-0.5:
		return short(max(m, 0), "ms")
	case seconds < 120:
		return short(m/second, "s")
	case seconds < 3600:
		return strings.TrimSuffix(fmt.Sprintf("%d min %d s", seconds/60, seconds%60), " 0 s")
	}
	return strings.TrimSuffix(fmt.Sprintf("%d h %d min", seconds/3600, seconds/60%60), " 0 min")
}

// roughly writes a forecast no more exactly than it is known.
func roughly(m millis) string {
	unit := second
	switch {
	case m >= 3*hour:
		unit = hour
	case m >= 2*minute:
		unit = minute
	case m >= 20*second:
		unit = 5 * second
	}
	return "about " + (unit * millis(max(math.Round(float64(m/unit)), 1))).String()
}

func forHowLong(since, now millis) string {
	if since == 0 {
		return ""
	}
	return " for " + (now - since).String()
}

func ago(then, now millis) string {
	if now-then < second {
		return "just now"
	}
	return (now - then).String() + " ago"
}

// number writes a count with thousands separators.
func number(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 2)
	}
	return number(int64(math.Round(perSecond)))
}

func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func stateText(s telemetry.State) string {
	if s == telemetry.StateHalfOpen {
		return "half-open"
	}
	return strings.ReplaceAll(string(s), "_", " ")
}

// summary says why the call ended, or how far it has come.
func (c *call) summary() string {
	after := " after " + plural(c.Made, "attempt")
	if c.Made == 0 {
		after = " before any attempt"
	}
	var text string
	switch c.Outcome {
	case outcomeRunning:
		text = c.progress()
	case telemetry.OutcomeOK:
		text = "succeeded at the first attempt"
	case telemetry.OutcomeRecovered:
		text = "succeeded at attempt " + number(c.Made)
		if a := c.last(); a != nil && a.Destination != "" {
			text += ", to " + a.Destination
		}
	case telemetry.OutcomeExhausted:
		text = "gave up" + after
	case telemetry.OutcomePermanent:
		text = "not retryable"
		if c.Made > 0 {
			text += " at attempt " + number(c.Made)
		}
	case telemetry.OutcomeCanceled:
		text = "caller left or timed out" + after
	case telemetry.OutcomeRefused:
		text = "breaker refused it" + after
	case telemetry.OutcomeOverBudget:
		text = "no budget to retry" + after
	case telemetry.OutcomeDropped:
		text = "discarded" + after
	}
	if c.Lost > 0 && c.rejected() { // they may yet be sent again
		text += ", " + plural(c.Lost, "item") + " rejected"
	} else if c.Lost > 0 {
		text += ", " + plural(c.Lost, "item") + " lost"
	}
	return text
}

func (c *call) progress() string {
	a := c.last()
	if a == nil {
		return "no attempt yet"
	}
	text := "attempt " + number(a.Number)
	if c.MaxAttempts > 0 && a.Remaining == nil {
		text += " of " + number(c.MaxAttempts)
	}
	switch {
	case a.End == 0:
		text += " in flight"
	case a.Failed:
		text += " failed"
	default:
		text += " succeeded"
	}
	for _, a := range slices.Backward(c.Attempts) {
		if a.Remaining != nil {
			return text + ", " + number(*a.Remaining) + " from giving up"
		}
	}
	return text
}

// waitSummary lists the waits by who chose them, for where a row is too short
// to label each.
func waitSummary(attempts []attempt) string {
	var sources []string
	waits := make(map[string][]millis)
	for _, a := range attempts {
		source := string(a.WaitSource)
		if source == "" {
			continue
		}
		if a.CutShort {
			source += ", cut short"
		}
		if waits[source] == nil {
			sources = append(sources, source)
		}
		waits[source] = append(waits[source], a.Wait)
	}
	parts := make([]string, len(sources))
	for i, source := range sources {
		parts[i] = fmt.Sprintf("%s (%s)", listWaits(waits[source]), source)
	}
	return strings.Join(parts, ", ")
}

func listWaits(waits []millis) string {
	if len(waits) > 4 {
		if shortest, longest := slices.Min(waits).String(), slices.Max(waits).String(); shortest != longest {
			return shortest + " to " + longest
		}
		return waits[0].String() + " each time"
	}
	parts := make([]string, len(waits))
	for i, wait := range waits {
		parts[i] = wait.String()
	}
	return strings.Join(parts, ", ")
}

// codePattern matches an HTTP status and the name of a gRPC code.
var codePattern = regexp.MustCompile(`^([1-5]\d\d|[A-Z_]{2,20})$`)

// statusCode returns an error.type if it is a server's status code.
func statusCode(errorType string) string {
	if errorType == "" || !codePattern.MatchString(errorType) {
		return ""
	}
	return errorType
}
