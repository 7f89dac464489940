package gap

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

func at(seconds int64) time.Time { return time.Unix(seconds, 0) }

func (t *Tally) drop(items int, reason string, from, to int64) {
	t.Add(ledger.Dropped(items, record.Typed(reason, errors.New("why"))).During(at(from), at(to)), at(100))
}

// told returns the items, first second and last second for each reason.
func told(t *testing.T, r Report) map[string][3]int64 {
	data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(r.Request(encode.Traces, "name", at(0)))
	check.NoError(t, err)
	gaps := map[string][3]int64{}
	for _, span := range data.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
		attrs := span.Attributes().AsRaw()
		gaps[attrs[string(telemetry.GapReasonKey)].(string)] = [3]int64{
			attrs[string(telemetry.GapItemsKey)].(int64), span.StartTimestamp().AsTime().Unix(), span.EndTimestamp().AsTime().Unix(),
		}
	}
	return gaps
}

func TestLossesDuringAFailedReportAreAddedToItAndSurviveInANote(t *testing.T) {
	var tally, restored Tally
	tally.drop(1, "a", 5, 6)
	check.Equal(t, "due", tally.Due(), at(110))
	first := tally.Begin()
	tally.drop(2, "a", 3, 4)
	tally.drop(4, "b", 7, 9)
	check.Equal(t, "due while sending", tally.Due(), time.Time{})
	check.NoError(t, restored.Restore(tally.Untold().Note(), at(0)))
	tally.Failed(at(200))

	want := map[string][3]int64{"a": {3, 3, 6}, "b": {4, 7, 9}}
	check.Equal(t, "the first report", told(t, first), map[string][3]int64{"a": {1, 5, 6}})
	check.Equal(t, "the second", told(t, tally.Begin()), want)
	check.Equal(t, "the restored one", told(t, restored.Begin()), want)
	tally.Told()
	check.Equal(t, "the note", tally.Untold().Note(), nil)
	check.ErrorHas(t, tally.Restore([]byte("{"), at(0)), "damaged")
}

func TestARestoredGapKeepsItsResource(t *testing.T) {
	var note []byte
	// The protobuf of a resource with that many dropped attributes.
	for _, resource := range [][]byte{{0x10, 1}, {0x10, 2}, {0x10, 3}, {0x10, 3}} {
		var tally Tally
		tally.SeeResource(resource)
		if note != nil {
			check.NoError(t, tally.Restore(note, at(0)))
		}
		tally.drop(int(resource[1]), "a", 1, 1)
		note = tally.Untold().Note()
	}
	var tally Tally
	check.NoError(t, tally.Restore(note, at(0)))
	data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(tally.Begin().Request(encode.Traces, "name", at(0)))
	check.NoError(t, err)
	items := map[uint32]any{}
	for _, spans := range data.ResourceSpans().All() {
		items[spans.Resource().DroppedAttributesCount()] = spans.ScopeSpans().At(0).Spans().At(0).Attributes().AsRaw()[string(telemetry.GapItemsKey)]
	}
	check.Equal(t, "items by resource", items, map[uint32]any{1: int64(1), 2: int64(2), 3: int64(6)})
}

func TestReasonsAreBounded(t *testing.T) {
	var tally Tally
	for i := range 1000 {
		tally.drop(1, strconv.Itoa(i), 1, 1)
	}
	gaps := told(t, tally.Begin())
	check.Equal(t, "gaps", len(gaps) < 20, true)
	check.Equal(t, "the rest", gaps["other"][0], int64(1000-len(gaps)+1))
}

func TestTheResourceIsTheProgramsOwnOrNone(t *testing.T) {
	var tally Tally
	for _, step := range []struct {
		see       func([]byte)
		seen, got string
	}{
		{tally.SeeOldResource, "v1", "v1"},
		{tally.SeeResource, "v2", "v2"},
		{tally.SeeOldResource, "v1", "v2"},
		{tally.SeeResource, "another", ""},
		{tally.SeeResource, "v2", ""},
	} {
		step.see([]byte(step.seen))
		check.Equal(t, "after "+step.seen, string(tally.resource), step.got)
	}
}
