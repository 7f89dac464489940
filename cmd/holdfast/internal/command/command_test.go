package command_test

import (
	"runtime"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func TestHelpSucceeds(t *testing.T) {
	for _, help := range []string{"help", "-h", "-help", "--help", " HELP "} {
		clitest.Run(t, help).Exits(0).Prints("Usage: holdfast COMMAND", "spool", "check")
	}
	clitest.Run(t, "help", "help").Exits(0).Prints("Usage: holdfast COMMAND")
	clitest.Run(t, "help", "check").Exits(0).Prints("Usage: holdfast check [flags]", "--endpoint URL")
	clitest.Run(t, "Check", "-h").Exits(0).Prints("Usage: holdfast check [flags]")
	clitest.Run(t, "help", "spool").Exits(0).Prints("Usage: holdfast spool COMMAND")
	clitest.Run(t, "--version").Exits(0).Prints("holdfast ", runtime.Version())
}

func TestWrongUsageExitsWith2(t *testing.T) {
	clitest.Run(t).Exits(2).Complains("Usage: holdfast COMMAND")
	clitest.Run(t, "chek\x1b[2J").Exits(2).Complains("is not a command", "check").Hides("\x1b")
	clitest.Run(t, "help", "chek").Exits(2).Complains("is not a command")
	clitest.Run(t, "--endpoint=http://me:hunter2@127.0.0.1", "check").Exits(2).Complains("begin with one of").Hides("hunter2")
	clitest.Run(t, "check", "--nope").Exits(2).Complains("holdfast check: flag provided but not defined", "Run 'holdfast check --help'")
	clitest.Run(t, "check", "--endpoint").Exits(2).Complains("needs an argument")
	clitest.Run(t, "check", "http://me:hunter2@127.0.0.1").Exits(2).Complains("unexpected argument").Hides("hunter2")
}
