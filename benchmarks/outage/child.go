package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/metrics"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
)

var (
	as       = flag.String("as", "", "be the child process for this `setup`")
	items    = flag.String("items", "", "what the child sends: spans or records")
	to       = flag.String("to", "", "the child's collector")
	rate     = flag.Int("rate", 0, "the child's items a second")
	duration = flag.Duration("for", 0, "how long the child sends")
	die      = flag.Bool("die", false, "have the child kill itself in place of shutting down")
)

// sendLoad prints the items that it sent, and the most memory that the Go
// runtime held from the system meanwhile.
func sendLoad(out io.Writer) error {
	i := slices.IndexFunc(signals, func(s signal) bool { return s.noun == *items })
	if i < 0 || !slices.Contains(setups, *as) || *to == "" {
		return fmt.Errorf("no setup named %q, no items named %q, or no collector", *as, *items)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {})) // the collector does the counting
	p, err := signals[i].open(context.Background(), *as, *to)
	if err != nil {
		return err
	}

	var peak uint64
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	sample := func() {
		metrics.Read(memory)
		peak = max(peak, memory[0].Value.Uint64()-memory[1].Value.Uint64())
	}
	began, sent := time.Now(), 0
	for elapsed := time.Duration(0); elapsed < *duration; time.Sleep(5 * time.Millisecond) {
		elapsed = min(time.Since(began), *duration)
		for ; sent < int(elapsed.Seconds()*float64(*rate)); sent++ {
			p.emit(sent)
		}
		sample()
	}
	if *die {
		fmt.Fprintln(out, sent, peak)
		self, err := os.FindProcess(os.Getpid())
		if err != nil {
			return err
		}
		return self.Kill()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_ = p.shutdown(ctx) // likewise
	sample()
	_, err = fmt.Fprintln(out, sent, peak)
	return err
}
