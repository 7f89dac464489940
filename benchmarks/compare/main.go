// Command compare runs holdfast and its peers on the same work, and prints the
// ratios of their CPU times. It needs a Unix system.
//
// To profile one candidate, use go test -bench.
package main

import (
	"cmp"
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

func comparisons() []comparison {
	return slices.Concat(exportComparisons(), coreComparisons(), growthComparisons())
}

func main() {
	serveIfRemote()
	testing.Init()
	only := flag.String("only", "", "run the comparisons that match this `regexp`")
	rounds := flag.Int("rounds", 0, "how many turns each candidate gets, in place of each comparison's own number")
	flag.Parse()
	pattern, err := regexp.Compile("(?i)" + *only)
	if err == nil {
		err = run(os.Stdout, pattern, schedule{rounds: max(*rounds, 0)}, 5*time.Second)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// run prints the tables whose names match. What is set in override replaces each
// comparison's own schedule.
func run(out io.Writer, only *regexp.Regexp, override schedule, sustainFor time.Duration) error {
	fmt.Fprintf(out, "%s %s/%s, %d cores. Times are CPU times. A ratio is a median, with its 95%% confidence interval.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, c := range comparisons() {
		if only.MatchString(c.name) {
			if err := c.run(out, override); err != nil {
				return err
			}
		}
	}
	if only.MatchString(acceptTitle) {
		if err := compareAccepts(out, cmp.Or(override.rounds, acceptRounds)); err != nil {
			return err
		}
	}
	if only.MatchString(latencyTitle) {
		if err := compareLatencies(out, sustainFor); err != nil {
			return err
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
	if only.MatchString("overload") {
		if err := compareOverloads(out, 2*sustainFor); err != nil {
			return err
		}
	}
	if only.MatchString("size") {
		return compareSizes(out)
	}
	return nil
}

func newTable(out io.Writer, title string) *tabwriter.Writer {
	fmt.Fprintf(out, "\n%s\n", title)
	return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
