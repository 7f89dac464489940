package view

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxReasons bounds the reasons that a group keeps apart.
	maxReasons  = 8
	reasonOther = "other"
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
			First: instant(l.First), Last: instant(l.Last),
		}.complete())
	}
	return losses
}

// addLoss adds what a call lost to losses, which have the latest first. It keeps
// the reasons of an exporter that is not watched for longer than its calls.
func addLoss(losses []loss, c *call) []loss {
	l := loss{
		Items: c.Lost, Reason: cmp.Or(c.Attributes.text(errorTypeKey), reasonOther), Message: c.Error, First: c.End, Last: c.End,
		Rejected: c.Outcome == telemetry.OutcomePermanent || !c.Failed,
	}
	if !c.Failed {
		l.Message = cmp.Or(c.LossMessage, "the backend took only a part of the batch")
	}
	same := func(other loss) bool { return other.Reason == l.Reason && other.Rejected == l.Rejected }
	if len(losses) >= maxReasons && !slices.ContainsFunc(losses, same) {
		l.Reason = reasonOther
	}
	if i := slices.IndexFunc(losses, same); i >= 0 {
		l.Items, l.First = l.Items+losses[i].Items, losses[i].First
		losses = slices.Delete(losses, i, i+1)
	}
	return slices.Insert(losses, 0, l)
}
