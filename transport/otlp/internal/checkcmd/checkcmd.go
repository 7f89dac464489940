// Package checkcmd is "holdfast check".
package checkcmd

import (
	"context"
	"io"

	"github.com/holdfast/holdfast/transport/otlp/internal/cli"
)

// Run is a [cli.Command]'s Run.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return cli.Dispatch(ctx, "holdfast check", nil, args, stdout, stderr)
}
