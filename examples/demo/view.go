package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// longOutage gives the exporter's breaker time to probe more than once.
var longOutage = []phase{healthy(6 * time.Second), down(16 * time.Second), healthy(14 * time.Second)}

// serveView serves the live page on ln, with faults to look at, until ctx ends.
func serveView(ctx context.Context, ln net.Listener) error {
	defer ln.Close()
	collector, err := otlptest.Start(otlptest.CountOnly())
	if err != nil {
		return err
	}
	defer collector.Stop()
	rec := view.NewRecorder()
	holdfast, err := newHoldfast(ctx, collector, rec)
	if err != nil {
		return err
	}
	defer holdfast.shutdown(context.Background()) //nolint:errcheck // the collector may well be down
	shop, err := newShop(rec)
	if err != nil {
		return err
	}

	// The first job to fail ends the others.
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	page := &http.Server{Handler: rec.Handler(), ReadHeaderTimeout: 10 * time.Second}
	var wg sync.WaitGroup
	for _, job := range []func(context.Context) error{
		shop.accept, shop.visit, shop.charge,
		func(ctx context.Context) error { return shop.audit(ctx, rec) },
		func(ctx context.Context) error { return repeatFaults(ctx, holdfast) },
		func(context.Context) error { return page.Serve(ln) },
	} {
		wg.Go(func() { stop(job(running)) })
	}
	<-running.Done()
	err = page.Close()
	wg.Wait()
	if ctx.Err() != nil {
		return err
	}
	return errors.Join(context.Cause(running), err)
}

func repeatFaults(ctx context.Context, p *pipeline) error {
	l := load{pipelines: []*pipeline{p}}
	for {
		if err := l.play(ctx, slices.Concat(outage, longOutage), func(phase) {}); err != nil {
			return err
		}
	}
}
