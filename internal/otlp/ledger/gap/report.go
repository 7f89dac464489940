package gap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// A Report is some gaps as they were at one moment. Its methods call those of
// the application's errors, so no lock may be held.
type Report struct {
	resource []byte
	gaps     gaps
}

// Request returns the export request that tells of the gaps. The name is the
// exporter's, and at is the time to give a log record.
func (r Report) Request(signal *encode.Signal, name string, at time.Time) []byte {
	var request []byte // protobuf requests laid end to end are one request
	for _, key := range slices.Sorted(maps.Keys(r.gaps)) {
		var events []encode.Event
		for _, g := range slices.Backward(r.gaps[key]) {
			message := record.Message(g.Cause)
			events = append(events, encode.Event{
				Name: telemetry.GapName, Message: fmt.Sprintf("%d %s %v: %s", g.Items, signal.Noun, g.Kind(), message),
				Start: g.First, End: g.Last, At: at,
				Attributes: []attribute.KeyValue{
					telemetry.NameKey.String(name),
					telemetry.GapItemsKey.Int64(g.Items),
					telemetry.GapKindKey.String(g.Kind().Error()),
					telemetry.GapReasonKey.String(g.Reason),
					telemetry.GapMessageKey.String(message),
					telemetry.GapStartKey.String(g.First.UTC().Format(time.RFC3339Nano)),
					telemetry.GapEndKey.String(g.Last.UTC().Format(time.RFC3339Nano)),
				},
			})
		}
		resource := r.resource
		if key != "" {
			resource = []byte(key)
		}
		request = append(request, signal.Events(resource, events)...)
	}
	return request
}

// note is a report in a spool. Every later release must read it.
type note struct {
	Resource []byte    `json:"resource,omitempty"`
	Gaps     []noteGap `json:"gaps"`
}

type noteGap struct {
	Rejected bool   `json:"rejected"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Items    int64  `json:"items"`
	From     int64  `json:"from"` // Unix nanoseconds
	To       int64  `json:"to"`
	// Resource is there if the gap was taken over from another note.
	Resource []byte `json:"resource,omitempty"`
}

// Note returns the report in the form that Restore reads, or nil if it is empty.
func (r Report) Note() []byte {
	if len(r.gaps) == 0 {
		return nil
	}
	n := note{Resource: r.resource}
	for _, resource := range slices.Sorted(maps.Keys(r.gaps)) {
		for _, g := range slices.Backward(r.gaps[resource]) {
			n.Gaps = append(n.Gaps, noteGap{g.Rejected, g.Reason, record.Message(g.Cause), g.Items, g.First.UnixNano(), g.Last.UnixNano(), []byte(resource)})
		}
	}
	content, _ := json.Marshal(n) // these types cannot fail
	return content
}

// Restore adds the gaps in a note, which keep its resource.
func (t *Tally) Restore(content []byte, now time.Time) error {
	var n note
	if err := json.Unmarshal(content, &n); err != nil {
		return fmt.Errorf("the spool's count of gaps is damaged, so the backend is not told of them: %w", err)
	}
	t.SeeOldResource(n.Resource)
	for _, g := range n.Gaps {
		if g.Items > 0 {
			loss := telemetry.Loss{Rejected: g.Rejected, Reason: g.Reason, Items: g.Items, First: time.Unix(0, g.From), Last: time.Unix(0, g.To)}
			t.add(cmp.Or(string(g.Resource), string(n.Resource)), ledger.Total{Loss: loss, Cause: errors.New(g.Message)}, now)
		}
	}
	return nil
}
