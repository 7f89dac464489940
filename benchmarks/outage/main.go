// Command outage puts each exporter through eight faults in real time, and
// prints the spans or log records that it lost and the most memory that it used.
// Every exporter runs in a process of its own, against a loopback collector of its own.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func main() {
	flag.Parse()
	var err error
	if *as != "" {
		err = sendLoad(os.Stdout)
	} else {
		err = compare(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare(out io.Writer) error {
	for _, s := range signals {
		for _, f := range faults {
			f.perSecond = cmp.Or(f.perSecond, s.busy)
			fmt.Fprintf(out, "%s, at %d %s/s\n", f.name, f.perSecond, s.noun)
			lines, errs := make([]string, len(setups)), make([]error, len(setups))
			var wg sync.WaitGroup
			for i, setup := range setups {
				wg.Go(func() { lines[i], errs[i] = f.try(s, setup) })
			}
			wg.Wait()
			if err := errors.Join(errs...); err != nil {
				return err
			}
			fmt.Fprintln(out, strings.Join(lines, ""))
		}
	}
	return nil
}

func (f fault) try(s signal, setup string) (string, error) {
	collector, err := otlptest.Start(otlptest.CountOnly())
	if err != nil {
		return "", err
	}
	defer collector.Stop()
	backend := &faultyBackend{fault: f, items: s.items, began: time.Now(), arrived: map[uint64]bool{}}
	collector.Decide(backend.decide)

	var spool string
	if f.spool {
		if spool, err = os.MkdirTemp("", "outage"); err != nil {
			return "", err
		}
		defer os.RemoveAll(spool)
	}
	args := []string{"-as", setup, "-items", s.noun, "-to", collector.Addr(), "-rate", fmt.Sprint(f.perSecond)}
	sent, peakBytes, err := runChild(spool, append(args, "-for", f.runs.String(), fmt.Sprint("-die=", f.killed)))
	if err == nil && f.killed {
		_, _, err = runChild(spool, args)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", setup, err)
	}
	collector.Stop()
	if f.marked {
		sent -= (sent + markEvery - 1) / markEvery
	}
	lost := sent - len(backend.arrived)
	line := fmt.Sprintf("  %-23s lost %6d of %6d (%4.1f%%)  peak %3d MiB", setup, lost, sent, 100*float64(lost)/float64(sent), peakBytes>>20)
	if f.hint > 0 {
		line += fmt.Sprintf("  %d requests before the time was up", backend.early)
	}
	return line + "\n", nil
}

// runChild returns the child's report. One that dies as it was told to has written it by then.
func runChild(spool string, args []string) (sent, peakBytes int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, 0, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOLDFAST_SPOOL_DIR="+spool), os.Stderr
	report, exitErr := cmd.Output()
	if _, err := fmt.Sscan(string(report), &sent, &peakBytes); err != nil {
		return 0, 0, errors.Join(exitErr, err)
	}
	return sent, peakBytes, nil
}
