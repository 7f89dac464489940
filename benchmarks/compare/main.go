// Command compare runs holdfast and its peers on the same work, and prints the
// ratios. The candidates take turns, and each ratio is the median over the
// rounds, so that a noisy moment favors nobody.
//
// To profile one, use go test -bench.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

// A comparison is one piece of work. The first candidate is the one that the
// others are compared with.
type comparison struct {
	name       string
	candidates []candidate
}

// Close comparisons get more rounds, since one round cannot tell 3% from noise.
var extraRounds = map[string]int{acceptComparison: 6, withSDKComparison: 3}

type candidate struct {
	name string
	run  func(*testing.B)
}

func comparisons() []comparison {
	return slices.Concat(exportComparisons(), coreComparisons(), acceptComparisons(), growthComparisons())
}

func main() {
	testing.Init()
	only := flag.String("only", "", "run the comparisons that match this `regexp`")
	rounds := flag.Int("rounds", 7, "how many times each candidate runs")
	_ = flag.Set("test.benchtime", "300ms") // a constant
	flag.Parse()
	pattern, err := regexp.Compile("(?i)" + *only)
	if err == nil {
		err = run(os.Stdout, pattern, max(*rounds, 1), 5*time.Second)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, only *regexp.Regexp, rounds int, sustainFor time.Duration) error {
	fmt.Fprintf(out, "%s %s/%s, %d cores, %d rounds. A ratio is that line's figure over the first line's.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), rounds)
	for _, c := range comparisons() {
		if only.MatchString(c.name) {
			if err := c.run(out, rounds*max(extraRounds[c.name], 1)); err != nil {
				return err
			}
		}
	}
	if only.MatchString("sustained") {
		if err := compareSustained(out, sustainFor); err != nil {
			return err
		}
	}
	if only.MatchString("drain") {
		if err := compareDrains(out, 2*sustainFor); err != nil {
			return err
		}
	}
	if only.MatchString("size") {
		return compareSizes(out)
	}
	return nil
}

func (c comparison) run(out io.Writer, rounds int) error {
	nanos, last := make([][]float64, len(c.candidates)), make([]testing.BenchmarkResult, len(c.candidates))
	for round := range rounds {
		for turn := range c.candidates {
			i := (round + turn) % len(c.candidates)
			if last[i] = testing.Benchmark(c.candidates[i].run); last[i].N == 0 {
				return fmt.Errorf("%s: %s failed; go test -bench says why", c.name, c.candidates[i].name)
			}
			nanos[i] = append(nanos[i], float64(last[i].T)/float64(last[i].N))
		}
	}
	table := newTable(out, c.name)
	for i, candidate := range c.candidates {
		ratios := make([]float64, rounds)
		for round := range ratios {
			ratios[round] = nanos[i][round] / nanos[0][round]
		}
		fmt.Fprintf(table, "  %s\t%.1f ns\t%.2f× (%.2f–%.2f)\t%d allocs\t%d B", candidate.name, median(nanos[i]),
			median(ratios), slices.Min(ratios), slices.Max(ratios), last[i].AllocsPerOp(), last[i].AllocedBytesPerOp())
		for unit, value := range last[i].Extra {
			fmt.Fprintf(table, "\t%.0f %s (%.2f×)", value, unit, value/last[0].Extra[unit])
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func newTable(out io.Writer, title string) *tabwriter.Writer {
	fmt.Fprintf(out, "\n%s\n", title)
	return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
