package spoolcmd_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func deciding(t *testing.T, decide func(otlptest.Request) otlptest.Reply) *otlptest.Collector {
	c, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(c.Stop)
	c.Decide(decide)
	return c
}

// spoolOfOneBatch returns a spool with a batch of n spans, and their names.
func spoolOfOneBatch(t *testing.T, n int) (dir string, names []string) {
	for i := range n {
		names = append(names, strconv.Itoa(1000+i))
	}
	dir = t.TempDir()
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	p.spool(names...)
	p.exit()
	return dir, names
}

func arrived(c *otlptest.Collector) []string {
	names := slices.DeleteFunc(accepted(c), func(name string) bool { return name == telemetry.CanaryName })
	slices.Sort(names)
	return names
}

func TestSendLeavesOnlyTheBadItem(t *testing.T) {
	t.Parallel()
	dir, names := spoolOfOneBatch(t, 64)
	c := deciding(t, func(req otlptest.Request) otlptest.Reply {
		if slices.Contains(namesIn(req.Traces), names[20]) {
			return otlptest.Fail(400, "computer says no")
		}
		return otlptest.Accept()
	})
	send(t, c, dir).Exits(1)
	check.Equal(t, "in the spool", cat(t, dir), names[20:21])
	check.Equal(t, "at the backend", arrived(c), slices.Delete(names, 20, 21))
}

func TestSendFindsALimitInUnknownWords(t *testing.T) {
	t.Parallel()
	dir, names := spoolOfOneBatch(t, 700)
	c := deciding(t, func(req otlptest.Request) otlptest.Reply {
		if req.Items > 200 {
			return otlptest.Fail(500, "computer says no")
		}
		return otlptest.Accept()
	})
	send(t, c, dir).Exits(0)
	check.Equal(t, "at the backend", arrived(c), names)
}

func TestSendGoesPastMetricsThatAreAlwaysRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := start(t, filepath.Join(dir, "metrics"), false, 1)
	for _, name := range []string{"bad", "first", "second"} {
		data := pmetric.NewMetrics()
		metric := data.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
		metric.SetName(name)
		metric.SetEmptyGauge().DataPoints().AppendEmpty()
		request, err := new(pmetric.ProtoMarshaler).MarshalMetrics(data)
		check.NoError(t, err)
		p.write(request, 1)
	}
	p.exit()
	var stored []string // one request comes at a time
	c := deciding(t, func(req otlptest.Request) otlptest.Reply {
		switch name := req.Metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).Name(); name {
		case "bad":
			return otlptest.Fail(503, "computer says no")
		case "first", "second":
			stored = append(stored, name)
		}
		return otlptest.Accept()
	})
	send(t, c, dir).Exits(1)
	c.Stop()
	check.Equal(t, "stored", stored, []string{"first", "second"})
}
