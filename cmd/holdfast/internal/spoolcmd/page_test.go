package spoolcmd_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

func TestATallyTellsWhatWasSentFromWhatWasDeleted(t *testing.T) {
	dir, c := filepath.Join(t.TempDir(), "traces"), clitest.Collector(t)
	var tally spool.Tally
	expect := func(when string, items, sent, deleted int64) {
		t.Helper()
		tally.Update(dir)
		got := tally.Describe(dir)
		check.Equal(t, when, []int64{got.Items, got.SentOfOthers, got.Deleted}, []int64{items, sent, deleted})
	}
	p := start(t, dir, false, 1)
	p.reject("no", "a", "b")
	expect("at first", 2, 0, 0)
	send(t, c, "--rejected", dir).Exits(0)
	expect("sent from a file that stays", 0, 2, 0)

	p.reject("no", "c")
	p.exit()
	expect("with one more", 1, 2, 0)
	send(t, c, "--rejected", dir).Exits(0)
	expect("sent from a file that goes", 0, 3, 0)

	p = start(t, dir, false, 1)
	p.reject("no", "d")
	p.exit()
	expect("in another file", 1, 3, 0)
	check.NoError(t, os.Remove(glob(t, dir, "rejected", "*.v2")[0]))
	expect("deleted", 0, 3, 1)
}

func TestARunningProgramOfAnotherMarkIsNoProblem(t *testing.T) {
	dir, c := filepath.Join(t.TempDir(), "traces"), clitest.Collector(t)
	gone := start(t, dir, true, 1)
	gone.spool("stranded")
	gone.exit()
	start(t, dir, true, 2).spool("held")
	send(t, c, "--mark", spool.Mark{1}.String(), dir).Exits(0)
	check.Equal(t, "delivered", accepted(c), []string{"stranded"})
}
