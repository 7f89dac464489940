//go:build linux

package spoolcmd_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/command"
	"github.com/holdfast/holdfast/internal/check"
)

func TestProgressBarOnlyOnATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	c := clitest.Collector(t)
	check.Equal(t, "standard error, when it is no terminal", send(t, c, leftBehind(t, "a")).Exits(0).Stderr, "")

	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminal:", err)
	}
	defer screen.Close()
	check.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	check.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check.NoError(t, err)
	status := command.Main(t.Context(), []string{"spool", "send", leftBehind(t, "a", "b"), "--endpoint", c.URL()}, io.Discard, terminal)
	check.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // it ends with EIO
	if status != 0 || !strings.Contains(string(shown), "(0/2)") {
		t.Errorf("exit status %d, and the terminal shows %q", status, shown)
	}
}

func TestSendRefusesAnotherUsersSpool(t *testing.T) {
	dir, c := leftBehind(t, "a"), clitest.Collector(t)
	if err := os.Chown(filepath.Join(dir, "traces"), os.Geteuid()+1, -1); err != nil {
		t.Skip("only root can give a directory away:", err)
	}
	send(t, c, dir).Exits(1).Complains("run it as that user")
	check.Equal(t, "left", cat(t, dir), []string{"a"})
}
