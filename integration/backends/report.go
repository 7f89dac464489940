//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/holdfast/holdfast/transport/otlp"
)

// A result is what became of one exporter's data at one backend.
type result struct {
	backend, exporter string
	counts
	// stats is nil for an official exporter.
	stats *otlp.Stats
}

// report prints the results, and returns an error for each that fails its check.
func report(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "backend\texporter\tsent\tmissing\tdoubled\tStats")
	var errs []error
	for _, r := range results {
		stats := "-"
		if r.stats != nil {
			stats = fmt.Sprintf("%+v", *r.stats)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s\n", r.backend, r.exporter, r.sent, r.missing, r.doubled, stats)
		if err := r.check(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %s %w", r.backend, r.exporter, err))
		}
	}
	return errors.Join(table.Flush(), errors.Join(errs...))
}

// check holds holdfast to its promises. Delivery is at least once, so items may be
// doubled, but no more than Stats admit to.
func (r result) check() error {
	switch {
	case r.sent == 0:
		return errors.New("was given nothing to send")
	case r.stats == nil:
		return nil // The official exporter is only there for comparison.
	case r.missing > 0:
		return fmt.Errorf("lost %d of %d items", r.missing, r.sent)
	case r.stats.Delivered != r.sent:
		return fmt.Errorf("counts %d items as delivered, but the backend has %d", r.stats.Delivered, r.sent)
	case r.doubled > r.stats.Resent:
		return fmt.Errorf("counts %d items as resent, but %d are doubled", r.stats.Resent, r.doubled)
	}
	return nil
}
