package view_test

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast/holdfast/internal/check"
)

// onTerminal returns the timeline as a new pseudo-terminal receives it.
func onTerminal(t *testing.T, r *fixture, columns uint16) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminals here: %v", err)
	}
	defer screen.Close()
	fd := int(screen.Fd())
	check.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_WRONLY|unix.O_NOCTTY, 0)
	check.NoError(t, err)
	check.NoError(t, r.WriteTimeline(tty))
	check.NoError(t, tty.Close())
	text, _ := io.ReadAll(screen) // always ends in EIO
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTerminal(t *testing.T) {
	escape := regexp.MustCompile("\x1b\\[[0-9]+m")
	r := newFixture(t)
	r.fail("db", errBusy)
	for _, c := range []struct {
		noColor, term string
		colored       bool
	}{{"", "xterm", true}, {"1", "xterm", false}, {"", "dumb", false}} {
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("TERM", c.term)
		text := onTerminal(t, r, 72)
		check.Equal(t, fmt.Sprint("colour with ", c), strings.Contains(text, "\x1b"), c.colored)
		text = escape.ReplaceAllString(text, "")
		contains(t, text, "db (retry): 1 exhausted")
		for line := range strings.SplitSeq(text, "\n") {
			if len(line) > 72 {
				t.Errorf("wider than the terminal: %q", line)
			}
		}
	}
}
