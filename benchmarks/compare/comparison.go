package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A comparison is one piece of work. The first candidate is the one that the
// others are compared with.
type comparison struct {
	name       string
	schedule   schedule
	scale      scale
	candidates []candidate
}

// A candidate is a benchmark that reports its CPU time.
type candidate struct {
	name string
	run  func(*testing.B)
}

// A schedule gives each candidate one turn in each round, in a random order.
// Ratios are taken within a round, so that a noisy moment favors nobody.
type schedule struct {
	rounds int
	turn   string // as for go test -benchtime
}

// usual has turns long enough to include the garbage collector's work.
var usual = schedule{21, "100ms"}

// A scale puts a candidate's time in terms of the first candidate's.
type scale struct {
	of     func(this, first float64) float64
	format string // for a median and its interval
}

var (
	timesFaster = scale{func(this, first float64) float64 { return first / this }, "%.2f× as fast (%.2f–%.2f)"}
	timesLonger = scale{func(this, first float64) float64 { return this / first }, "%.1f× as long (%.1f–%.1f)"}
	percentMore = scale{func(this, first float64) float64 { return 100 * (this/first - 1) }, "%+.1f%% (%+.1f to %+.1f)"}
)

func (c comparison) run(out io.Writer, override schedule) error {
	rounds := cmp.Or(override.rounds, c.schedule.rounds)
	if err := flag.Set("test.benchtime", cmp.Or(override.turn, c.schedule.turn)); err != nil {
		return err
	}
	nanos, last := make([][]float64, len(c.candidates)), make([]testing.BenchmarkResult, len(c.candidates))
	for range rounds {
		for _, i := range rand.Perm(len(c.candidates)) {
			if last[i] = testing.Benchmark(c.candidates[i].run); last[i].N == 0 {
				return fmt.Errorf("%s: %s failed; go test -bench says why", c.name, c.candidates[i].name)
			}
			nanos[i] = append(nanos[i], last[i].Extra[cpuUnit])
			delete(last[i].Extra, cpuUnit)
		}
	}
	table := newTable(out, c.name)
	for i, candidate := range c.candidates {
		fmt.Fprint(table, c.scale.row(candidate.name, nanos, i))
		fmt.Fprintf(table, "\t%d allocs\t%d B", last[i].AllocsPerOp(), last[i].AllocedBytesPerOp())
		for unit, value := range last[i].Extra {
			fmt.Fprintf(table, "\t%.0f %s", value, unit)
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

// row begins a table's row for candidate i, given every candidate's times.
func (s scale) row(name string, nanos [][]float64, i int) string {
	_, typical, _ := median(nanos[i])
	row := fmt.Sprintf("  %s\t%s\t", name, duration(typical))
	if i > 0 {
		row += s.compare(nanos[i], nanos[0])
	}
	return row
}

// compare takes two candidates' times, round by round.
func (s scale) compare(these, first []float64) string {
	ratios := make([]float64, len(these))
	for round := range ratios {
		ratios[round] = s.of(these[round], first[round])
	}
	low, middle, high := median(ratios)
	return fmt.Sprintf(s.format, middle, low, high)
}

// median returns it between the ends of its 95% confidence interval. How many
// values lie below the true median is binomial, whatever their distribution.
// With fewer than six values the interval is their range, and is less sure.
func median(values []float64) (low, middle, high float64) {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	outside := max(int((float64(n)-1.96*math.Sqrt(float64(n))-1)/2), 0)
	return sorted[outside], sorted[n/2], sorted[n-1-outside]
}

func duration(nanos float64) string {
	if nanos < 1000 {
		return fmt.Sprintf("%.1fns", nanos)
	}
	fourthDigit := math.Pow(10, math.Floor(math.Log10(nanos))-3)
	return time.Duration(nanos).Round(time.Duration(fourthDigit)).String()
}
