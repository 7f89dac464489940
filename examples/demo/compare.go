package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const (
	progressRow = "%5v  %-22v %8v %19v %19v\n"
	barCells    = 40
)

// compare plays the script through both exporters, and prints how they fared.
func compare(ctx context.Context, w io.Writer, script []phase) error {
	var collectors [2]*otlptest.Collector
	for i := range collectors {
		c, err := otlptest.Start()
		if err != nil {
			return err
		}
		defer c.Stop()
		collectors[i] = c
	}
	official, err := newOfficial(ctx, collectors[0])
	if err != nil {
		return err
	}
	defer official.shutdown(ctx) //nolint:errcheck // does something only after another error
	rec := view.NewRecorder()
	holdfast, err := newHoldfast(ctx, collectors[1], rec)
	if err != nil {
		return err
	}
	defer holdfast.shutdown(ctx) //nolint:errcheck // likewise

	fmt.Fprintf(w, "Sending %d spans a second through the official exporter and through holdfast,\n", spansPerSecond)
	fmt.Fprint(w, "both with default settings, each to a loopback collector of its own.\n\n")
	fmt.Fprintf(w, progressRow, "time", "the collectors are", "sent", "official delivered", "holdfast delivered")
	l := load{pipelines: []*pipeline{official, holdfast}}
	err = l.play(ctx, script, func(ph phase) {
		fmt.Fprintf(w, progressRow, l.elapsed, ph.name, l.sent, official.received(), holdfast.received())
	})
	if err != nil {
		return err
	}

	shutdownErrs := make([]error, len(l.pipelines))
	var wg sync.WaitGroup
	for i, p := range l.pipelines {
		wg.Go(func() { shutdownErrs[i] = p.shutdown(ctx) })
	}
	wg.Wait()

	fmt.Fprint(w, "\nWhat holdfast did, from its own spans (which it delivers and counts too):\n\n")
	if err := rec.WriteTimeline(w, view.WithRows(3)); err != nil {
		return err
	}
	fmt.Fprintf(w, "\nOf %d spans sent, the collectors had received after shutdown:\n\n", l.sent)
	for i, p := range l.pipelines {
		printResult(w, p.name, p.received(), l.sent)
		if shutdownErrs[i] != nil {
			fmt.Fprintf(w, "            its shutdown failed: %v\n", shutdownErrs[i])
		}
	}
	return nil
}

func printResult(w io.Writer, name string, received, sent int) {
	filled, lost := barCells*received/sent, sent-received
	fmt.Fprintf(w, "  %-8s  [%s%s] %6d, lost %d (%.1f%%)\n", name,
		strings.Repeat("#", filled), strings.Repeat(".", barCells-filled), received, lost, 100*float64(lost)/float64(sent))
}
