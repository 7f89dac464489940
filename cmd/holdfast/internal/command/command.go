// Package command is the holdfast command, in a form that tests can run without
// a process of its own.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
)

// Main runs the command with the arguments that follow the program's name, and
// returns its exit status: 0 for success, 1 for failure and 2 for wrong usage.
// When ctx ends, the command stops in good order. It may replace process-wide
// state, such as OpenTelemetry's error handler.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := cli.Dispatch(ctx, "holdfast", subcommands, args, stdout, stderr)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(stderr, cli.Printable(err.Error()))
	if errors.Is(err, cli.ErrUsage) {
		return 2
	}
	return 1
}
