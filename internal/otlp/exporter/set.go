package exporter

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// A Set has a pipeline for each signal, in the order of encode.Signals.
type Set []*delivery.Pipeline

// OpenSet opens each signal's pipeline with the settings that load returns. If one
// fails, it closes the others.
func OpenSet(load func(*encode.Signal) (*config.Settings, error)) (Set, error) {
	var set Set
	for _, signal := range encode.Signals {
		var p *delivery.Pipeline
		s, err := load(signal)
		if err == nil {
			p, err = Open(s, Dial)
		}
		if err != nil {
			now, cancel := context.WithCancel(context.Background())
			cancel()
			return nil, errors.Join(cannotStart(signal, err), set.Shutdown(now))
		}
		set = append(set, p)
	}
	return set, nil
}

// Of returns the pipeline of a signal.
func (set Set) Of(signal *encode.Signal) *delivery.Pipeline {
	return set[slices.Index(encode.Signals, signal)]
}

// Export passes a batch to the pipeline of its signal.
func (set Set) Export(ctx context.Context, signal *encode.Signal, payload encode.Payload) error {
	return set.Of(signal).Export(ctx, payload)
}

// Flush flushes all pipelines at once.
func (set Set) Flush(ctx context.Context) error {
	return set.each(func(p *delivery.Pipeline) error { return p.Flush(ctx, nil) })
}

// Shutdown shuts down all pipelines at once.
func (set Set) Shutdown(ctx context.Context) error {
	return set.each(func(p *delivery.Pipeline) error { return p.Shutdown(ctx, nil) })
}

func (set Set) each(call func(*delivery.Pipeline) error) error {
	errs := make([]error, len(set))
	var wg sync.WaitGroup
	for i, p := range set {
		wg.Go(func() { errs[i] = call(p) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
