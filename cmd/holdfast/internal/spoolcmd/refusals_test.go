package spoolcmd_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// ofEachSignal returns a spool in which each signal has those batches.
func ofEachSignal(t *testing.T, batches ...[]string) string {
	dir := t.TempDir()
	for _, signal := range encode.Signals {
		p := start(t, filepath.Join(dir, signal.Name), false, 1)
		for _, names := range batches {
			p.write(clitest.Request(signal, names...), len(names))
		}
		p.exit()
	}
	return dir
}

func wantOfEachSignal(t *testing.T, c *otlptest.Collector, names []string) {
	t.Helper()
	check.Equal(t, "at the backend", slices.Sorted(slices.Values(clitest.Accepted(c))), slices.Sorted(slices.Values(slices.Repeat(names, len(encode.Signals)))))
}

func TestSendLeavesOnlyTheBadItem(t *testing.T) {
	clitest.EachProtocol(t, func(t *testing.T) {
		good := clitest.Numbered("good", 7)
		dir, c := ofEachSignal(t, slices.Concat(good[:2], []string{"bad"}, good[2:])), clitest.Refusing(t, 400, clitest.AnyBad)
		send(t, c, dir).Exits(1)
		wantOfEachSignal(t, c, good)
		check.Equal(t, "spans in the spool", cat(t, filepath.Join(dir, "traces")), []string{"bad"})
	})
}

func TestSendFindsALimitInUnknownWords(t *testing.T) {
	clitest.EachProtocol(t, func(t *testing.T) {
		items := clitest.Numbered("item", 300)
		c := clitest.Refusing(t, 500, func(names []string) bool { return len(names) > 200 })
		send(t, c, ofEachSignal(t, items)).Exits(0)
		wantOfEachSignal(t, c, items)
	})
}

func TestSendGoesPastBatchesThatAreAlwaysRefused(t *testing.T) {
	c := clitest.Refusing(t, 503, clitest.AnyBad)
	send(t, c, ofEachSignal(t, []string{"bad"}, []string{"first"}, []string{"second"})).Exits(1)
	wantOfEachSignal(t, c, []string{"first", "second"})
}

func TestSendKeepsAllThatABackendRefusesOfThisProgram(t *testing.T) {
	dir := ofEachSignal(t, []string{"bad 1", "bad 2"}, []string{"bad 3"})
	send(t, clitest.Refusing(t, 400, clitest.AnyBad), dir).Exits(1).Complains("computer says no")
	c := clitest.Collector(t)
	send(t, c, dir).Exits(0)
	wantOfEachSignal(t, c, []string{"bad 1", "bad 2", "bad 3"})
}
