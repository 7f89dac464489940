package command

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
)

func version(_ context.Context, args []string, stdout, _ io.Writer) error {
	flags := cli.NewFlags("holdfast version", "Prints the version of holdfast, and of the Go that built it.")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	_, err := fmt.Fprintf(stdout, "holdfast %s %s %s/%s\n", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
