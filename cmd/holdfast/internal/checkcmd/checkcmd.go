// Package checkcmd is "holdfast check": it shows the settings that an exporter
// would have, and says why an endpoint does not work.
package checkcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
)

const about = `Prints the settings that an exporter would take from the OTEL_EXPORTER_OTLP_* and
HOLDFAST_* variables, with secrets hidden. Then it sends each endpoint a request
that holds no data, and names the cause of any failure. The exit status is 0 if
every endpoint works and no setting is ignored.

It cannot see options that a program sets in code, and does not open the spool.`

// Run is a [cli.Command]'s Run.
func Run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	var signals cli.Signals
	flags := cli.NewFlags("holdfast check", about)
	endpoint := flags.String("endpoint", "", "the backend's base `URL`, in place of the variables' endpoints")
	flags.Var(&signals, "signal", "check only these `signals`, of traces, metrics and logs")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}

	var exporters []*config.Settings
	var destinations []*config.Destination
	var ignored []string
	for _, signal := range signals.Chosen() {
		s, warnings, err := target.Load(signal, *endpoint)
		if err != nil {
			return fmt.Errorf("an exporter of %s would not start: %w", signal.Name, err)
		}
		exporters, destinations = append(exporters, s), append(destinations, s.Destinations()...)
		for _, warning := range warnings {
			if !slices.Contains(ignored, warning) {
				ignored = append(ignored, warning)
			}
		}
	}
	printSettings(stdout, exporters, ignored)

	findings := make([]finding, len(destinations))
	var wg sync.WaitGroup
	for i, d := range destinations {
		wg.Go(func() { findings[i] = diagnose(ctx, d) })
	}
	wg.Wait()
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	failed := printFindings(stdout, destinations, findings)
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d endpoints failed", failed, len(findings))
	case len(ignored) > 0:
		return errors.New("the endpoints work, but not every setting is used")
	}
	return nil
}

// printFindings returns the number of failures. It explains once what several
// endpoints have in common.
func printFindings(w io.Writer, destinations []*config.Destination, findings []finding) (failed int) {
	fmt.Fprintln(w, "\nEndpoints")
	var advised []string
	for i, f := range findings {
		d, status := destinations[i], "ok"
		if f.cause != "" {
			status, failed = "FAILED ("+string(f.cause)+")", failed+1
		}
		fmt.Fprintf(w, "  %-8s %s%s: %s\n", d.Signal.Name, prefixOf(d), target.Address(d), status)
		if f.evidence != "" {
			fmt.Fprintf(w, "%11s%s\n", "", target.Safe(d, f.evidence))
		}
		if f.advice != "" && !slices.Contains(advised, f.advice) {
			advised = append(advised, f.advice)
			fmt.Fprintf(w, "%11s%s\n", "", f.advice)
		}
	}
	return failed
}

// prefixOf tells a fallback's lines from those of the primary destination.
func prefixOf(d *config.Destination) string {
	if d.IsFallback {
		return d.Name + " "
	}
	return ""
}
