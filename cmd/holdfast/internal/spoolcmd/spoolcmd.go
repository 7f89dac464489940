// Package spoolcmd is "holdfast spool": it lists, prints and sends what exporters
// and relays have left on disk.
package spoolcmd

import (
	"context"
	"errors"
	"io"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
)

var errInterrupted = errors.New("interrupted")

// Run is a [cli.Command]'s Run.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return cli.Dispatch(ctx, "holdfast spool", []cli.Command{
		{Name: "ls", Summary: "say what is waiting and what was rejected, how old and why", Run: ls},
		{Name: "cat", Summary: "print the data as lines of OTLP/JSON", Run: cat},
		{Name: "send", Summary: "deliver the data, and remove what has arrived", Run: send},
	}, args, stdout, stderr)
}
