//go:build linux

// Command backends sends a service's telemetry to real backends behind nginx,
// breaks the backends and the proxy in turn, and then asks each backend what it
// stored. It does so with holdfast and the official exporter at once, and fails
// if holdfast lost anything. Prometheus also gets backlogs that it partly refuses.
//
// Run it with "make backends", which first builds the backends from the modules
// under servers/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"go.opentelemetry.io/otel"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/transport/otlp"
)

func main() {
	runIfChild()
	bin := flag.String("bin", "bin", "the `directory` that has the backends' programs")
	faultNames := flag.String("faults", "stop freeze 404 500", "the `names` of the faults to play, in order")
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), "usage: backends [flags] BACKEND...")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	log.SetFlags(log.Ltime)
	if err := run(*bin, flag.Args(), strings.Fields(*faultNames)); err != nil {
		fmt.Fprintln(os.Stderr, "backends:", err)
		os.Exit(1)
	}
}

func run(bin string, backendNames, faultNames []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	if err := errors.Join(checkNames("backend", backendNames, backends), checkNames("fault", faultNames, faults)); err != nil {
		return err
	}
	nginx, err := findNginx()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "holdfast-backends-")
	if err != nil {
		return err
	}
	clearExporterVariables()
	otel.SetErrorHandler(otel.ErrorHandlerFunc(logLoss))

	results := make([][]result, len(backendNames))
	group, groupCtx := errgroup.WithContext(ctx)
	newTrial := func(name, subdir string) *trial {
		return &trial{name: name, backend: backends[name], program: filepath.Join(bin, name), nginx: nginx, dir: filepath.Join(dir, subdir)}
	}
	for i, name := range backendNames {
		t := newTrial(name, name)
		group.Go(func() (err error) {
			if results[i], err = t.run(groupCtx, faultNames); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	var refused []refusalResult
	if slices.Contains(backendNames, "prometheus") {
		group.Go(func() error {
			for i, r := range refusals() {
				log.Printf("prometheus: %s, with a window of %v", r.name, r.window)
				result, err := r.run(groupCtx, newTrial("prometheus", fmt.Sprint("refusal-", i)))
				if err != nil {
					return fmt.Errorf("prometheus: %s: %w", r.name, err)
				}
				refused = append(refused, result)
			}
			return nil
		})
	}
	err = group.Wait()
	if ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), os.RemoveAll(dir))
	}
	if err == nil {
		err = errors.Join(report(os.Stdout, slices.Concat(results...)), reportRefusals(os.Stdout, refused))
	}
	if err != nil {
		return fmt.Errorf("%w\nthe logs and data are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func checkNames[T any](kind string, names []string, known map[string]T) error {
	for _, name := range names {
		if _, ok := known[name]; !ok {
			return fmt.Errorf("no %s is named %q; choose from %v", kind, name, slices.Sorted(maps.Keys(known)))
		}
	}
	return nil
}

// clearExporterVariables makes sure that it is the defaults that are compared,
// and that no variable sends the data anywhere else.
func clearExporterVariables() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOLDFAST_") {
			os.Unsetenv(name)
		}
	}
}

// logLoss prints holdfast's reasons for losing data. Every other error is an
// expected effect of the faults.
func logLoss(err error) {
	if errors.Is(err, otlp.ErrRejected) || errors.Is(err, otlp.ErrDropped) {
		log.Printf("%.200q", err)
	}
}
