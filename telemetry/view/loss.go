package view

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxReasons bounds the losses that a group keeps apart. Once it has maxByMessage, only a
	// new reason gets one of its own, and not a new message.
	maxReasons, maxByMessage = 8, 4
	reasonOther              = "other"
)

// loss is the items that were lost for one reason.
type loss struct {
	Items      int64  `json:"items"`
	Rejected   bool   `json:"rejected"`
	Reason     string `json:"reason"`
	StatusCode string `json:"status_code,omitzero"`
	Message    string `json:"message"`
	First      millis `json:"first_ms"`
	Last       millis `json:"last_ms"`
	Summary    string `json:"summary"`
	// Varied says that Message is only the latest of several.
	Varied bool `json:"varied,omitzero"`
	// SentAgain says that the items were set aside, and have been delivered since.
	SentAgain bool `json:"sent_again,omitzero"`
}

// lastLoss returns when the latest items were lost that still are, or zero.
func lastLoss(losses []loss) (last millis) {
	for _, l := range losses {
		if !l.SentAgain {
			last = max(last, l.Last)
		}
	}
	return last
}

// complete fills in the fields that follow from the others.
func (l loss) complete() loss {
	l.StatusCode, l.Message = statusCode(l.Reason), cmp.Or(l.Message, l.Reason)
	l.Summary = plural(l.Items, "item") + " dropped"
	if l.Rejected {
		l.Summary = plural(l.Items, "item") + " rejected"
	}
	return l
}

func newLosses(from *telemetry.Losses, w *wording) (losses []loss) {
	if from == nil {
		return nil
	}
	for _, l := range from.ByReason {
		losses = append(losses, loss{
			Items: l.Items, Rejected: l.Rejected, Reason: clean(l.Reason), Message: w.message(l.Message),
			First: instant(l.First), Last: instant(l.Last), Varied: l.Varied,
		}.complete())
	}
	return losses
}

// addLoss adds what a call lost to losses, which have the latest first. It keeps
// the reasons of an exporter that is not watched for longer than its calls.
func addLoss(losses []loss, c *call) []loss {
	l := loss{
		Items: c.Lost, Reason: cmp.Or(c.Attributes.text(errorTypeKey), reasonOther), Message: c.Error, First: c.End, Last: c.End,
		Rejected: c.rejected(),
	}
	if !c.Failed {
		l.Message = cmp.Or(c.LossMessage, "the backend took only a part of the batch")
	}
	same := func(other loss) bool { return other.Reason == l.Reason && other.Rejected == l.Rejected }
	i := slices.IndexFunc(losses, func(other loss) bool { return same(other) && other.Message == l.Message })
	if i < 0 && len(losses) >= maxByMessage {
		if len(losses) >= maxReasons && !slices.ContainsFunc(losses, same) {
			l.Reason = reasonOther
		}
		i = slices.IndexFunc(losses, same)
	}
	if i >= 0 {
		l.Items, l.First, l.Varied = l.Items+losses[i].Items, losses[i].First, losses[i].Varied || losses[i].Message != l.Message
		losses = slices.Delete(losses, i, i+1)
	}
	return slices.Insert(losses, 0, l)
}

// refusal is the requests that a relay has turned away for one reason.
type refusal struct {
	Requests int64  `json:"requests"`
	Items    int64  `json:"items"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	First    millis `json:"first_ms"`
	Last     millis `json:"last_ms"`
	Summary  string `json:"summary"`
}

func newRefusals(from *telemetry.Refusals, w *wording) (refusals []refusal) {
	if from == nil {
		return nil
	}
	for _, r := range from.ByReason {
		refusals = append(refusals, refusal{
			Requests: r.Requests, Items: r.Items, Reason: clean(r.Reason), Message: w.message(r.Message),
			First: instant(r.First), Last: instant(r.Last), Summary: describeRefused(r.Requests, r.Items),
		})
	}
	return refusals
}

func describeRefused(requests, items int64) string {
	if items == 0 {
		return plural(requests, "request") + " refused"
	}
	return plural(requests, "request") + " refused, with " + plural(items, "item")
}
