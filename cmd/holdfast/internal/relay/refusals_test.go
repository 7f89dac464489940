package relay_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// ofEachSignal makes a request of each signal, with an item for each name.
func (r *running) ofEachSignal(conn *grpc.ClientConn, names ...string) {
	r.Helper()
	for _, signal := range encode.Signals {
		_, s := invoke(r.Context(), conn, signal.Method, clitest.Request(signal, names...))
		check.NoError(r, s.Err())
	}
}

func awaitOfEachSignal(t *testing.T, c *otlptest.Collector, names []string) {
	t.Helper()
	want := slices.Sorted(slices.Values(slices.Repeat(names, len(encode.Signals))))
	items := func() []string {
		return slices.DeleteFunc(clitest.Accepted(c), func(name string) bool { return name == telemetry.GapName })
	}
	check.Eventually(t, "the good items", func() bool { return len(items()) >= len(want) })
	check.Equal(t, "at the backend", slices.Sorted(slices.Values(items())), want)
}

func TestOneSendersBadRequestsCostAnotherNothing(t *testing.T) {
	clitest.EachProtocol(t, func(t *testing.T) {
		c := clitest.Refusing(t, 400, clitest.AnyBad)
		r := start(t, c.URL(), t.TempDir())
		careless, careful := r.dial(), r.dial()
		good := clitest.Numbered("good", check.Scale(1, 1, 30))
		for _, name := range good {
			for range 12 {
				r.ofEachSignal(careless, "bad", "bad too")
				time.Sleep(time.Second / 12)
			}
			r.ofEachSignal(careful, name)
		}
		awaitOfEachSignal(t, c, good)
		c.Always(otlptest.Accept()) // or the drain would end with the error of a loss
	})
}

func TestALimitInUnknownWordsIsFound(t *testing.T) {
	clitest.EachProtocol(t, func(t *testing.T) {
		c := clitest.Refusing(t, 500, func(names []string) bool { return len(names) > 200 })
		r := start(t, c.URL(), t.TempDir())
		conn, items := r.dial(), clitest.Numbered("item", 900)
		for batch := range slices.Chunk(items, 300) {
			r.ofEachSignal(conn, batch...)
		}
		awaitOfEachSignal(t, c, items)
	})
}

func TestOneBadItemCostsNoOther(t *testing.T) {
	clitest.EachProtocol(t, func(t *testing.T) {
		c := clitest.Refusing(t, 400, clitest.AnyBad)
		r := start(t, c.URL(), t.TempDir())
		good := clitest.Numbered("good", 63)
		r.ofEachSignal(r.dial(), slices.Concat(good[:20], []string{"bad"}, good[20:])...)
		awaitOfEachSignal(t, c, good)
	})
}
