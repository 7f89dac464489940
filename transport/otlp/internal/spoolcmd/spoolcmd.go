// Package spoolcmd is "holdfast spool".
package spoolcmd

import (
	"context"
	"io"

	"github.com/holdfast/holdfast/transport/otlp/internal/cli"
)

// Run is a [cli.Command]'s Run.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return cli.Dispatch(ctx, "holdfast spool", nil, args, stdout, stderr)
}
