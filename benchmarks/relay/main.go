//go:build linux

// Command relay measures "holdfast relay" beside the OpenTelemetry Collector with
// its persistent queue: the spans that each passes on for a second of CPU time, and
// its peak resident memory.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
)

func main() {
	holdfast := flag.String("holdfast", "../bin/holdfast", "`path` of the holdfast command")
	collector := flag.String("collector", "../bin/collector", "`path` of the Collector")
	batches := flag.Int("batches", 2000, "`number` of batches of 512 spans in each trial")
	rounds := flag.Int("rounds", 3, "`number` of turns that each relay gets")
	flag.Parse()
	requests, err := encodeBatches()
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("| Backend | holdfast | Collector | Ratio |\n|---|---|---|---|")
	for _, outage := range []bool{false, true} {
		var ours, theirs []result
		var ratios []float64
		for range *rounds {
			t := trial{requests: requests, batches: *batches, outage: outage}
			a, b := t.mustRun(*holdfast, holdfastArgs), t.mustRun(*collector, collectorArgs)
			ours, theirs, ratios = append(ours, a), append(theirs, b), append(ratios, a.spansPerCPUSecond/b.spansPerCPUSecond)
		}
		fmt.Printf("| %s | %s | %s | %.1f× (%.1f–%.1f) |\n", map[bool]string{false: "Healthy", true: "Down, then back"}[outage],
			summary(ours), summary(theirs), median(ratios), slices.Min(ratios), slices.Max(ratios))
	}
}

func summary(results []result) string {
	var rates, peaks []float64
	for _, r := range results {
		rates, peaks = append(rates, r.spansPerCPUSecond), append(peaks, r.peakMiB)
	}
	return fmt.Sprintf("%.0fk spans per CPU second, %.0f MiB", median(rates)/1000, median(peaks))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
