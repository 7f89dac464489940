// Package batcher gathers spans or log records into batches for a pipeline. It
// takes the place of the SDK's batch processors, which drop items without
// telling and wait for each answer.
package batcher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/otlp/unfinished"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
)

// ownQueueSize is how many of the exporters' own spans a batcher holds.
const ownQueueSize = 8192

// A Batcher hands every item that it is given to its pipeline, or has the
// pipeline count it as dropped. It is safe for concurrent use, and has a
// goroutine only while a batch is ready.
type Batcher struct {
	pipeline *delivery.Pipeline
	// The exporters' own spans have a queue apart, so that they take none of the
	// program's room and share no batch with its items.
	queue, own *queue
	metrics    *record.Processor
	// journal is nil without a spool, and open is nil for logs.
	journal *journal.Stream
	open    *unfinished.Table
	// name is what errors call the batcher.
	name string
	// These count its drops by cause.
	full, ownFull, late *delivery.DropCounter

	// life ends the hand-overs that wait for an answer, as they do when the
	// pipeline has no queue.
	life context.Context
	stop context.CancelFunc

	stopping atomic.Bool
	done     chan struct{} // closed when Shutdown has finished
	orphaned sync.Once
}

// New returns a batcher for p, which records its metrics with source. It sends the spans
// that are in open at its Shutdown, unless that is nil.
func New(s Settings, p *delivery.Pipeline, source record.Source, open *unfinished.Table) *Batcher {
	signal := p.Signal()
	name := "the " + signal.Kind + " processor"
	b := &Batcher{
		pipeline: p, name: name, journal: p.Journal(), open: open, done: make(chan struct{}),
		full:    p.NewDropCounter(record.Typed("queue_full", setting.Limit("WithMaxQueueSize", name+"'s queue is full"))),
		ownFull: p.NewDropCounter(record.Typed("queue_full", fmt.Errorf("%s's room for exporters' own spans is full", name))),
		late:    p.NewDropCounter(record.Typed("shutdown", fmt.Errorf("they came too late for %s: %w", name, delivery.ErrShutdown))),
	}
	b.life, b.stop = context.WithCancel(context.Background())
	b.queue = newQueue(s, b.journal, p.Expect, func(ready batch) { b.handOver(ready, false) })
	b.own = newQueue(Settings{QueueSize: ownQueueSize, BatchSize: s.BatchSize, Delay: s.Delay}, nil, p.Expect,
		func(ready batch) { b.handOver(ready, true) })
	b.metrics = record.NewProcessor(source, signal.Kind, signal.Unit, s.QueueSize, b.queue.size)
	if open != nil {
		open.Attach(b.journal)
	}
	return b
}

// AddLogRecord copies a record. With a spool it waits briefly for the journal.
func (b *Batcher) AddLogRecord(item *encode.Item) {
	if b.add(item) != taken || b.journal == nil {
		return
	}
	if item.Failed() {
		b.journal.Commit(journal.Error)
	} else {
		b.journal.Commit(journal.Ordinary)
	}
}

// AddSpan copies a span. With a spool it waits briefly for the journal if that has failed.
func (b *Batcher) AddSpan(item *encode.Item, key encode.SpanKey) {
	// This comes first, so that no snapshot is taken of a span that is in a batch.
	tracked := b.open.Remove(key)
	if item.Own() {
		b.addOwn(item)
		return
	}
	switch result := b.add(item); {
	case b.journal == nil:
	case result != taken && tracked:
		b.journal.Forget(key)
	case result == taken && item.Failed():
		b.journal.Commit(journal.Error)
	}
}

func (b *Batcher) add(item *encode.Item) admission {
	result := b.queue.add(item)
	switch result {
	case full:
		b.full.Add()
		b.metrics.QueueFull()
	case closed:
		b.late.Add()
		b.metrics.AlreadyShutdown()
	}
	return result
}

// addOwn takes a span that an exporter caused, and never blocks. Sending the last
// batch causes such spans, so those that come too late are no loss.
func (b *Batcher) addOwn(item *encode.Item) {
	if b.own.add(item) == full {
		b.ownFull.Add()
		b.metrics.QueueFull()
	}
}

func (b *Batcher) handOver(ready batch, own bool) {
	b.metrics.Processed(ready.items)
	var err error
	if ready.journaled != nil {
		err = b.pipeline.HandOverJournaled(ready.journaled)
	} else {
		payload := ready.draft.Finish()
		payload.Own = own
		err = b.pipeline.HandOver(b.life, payload)
	}
	switch {
	case errors.Is(err, delivery.ErrShutdown):
		// Once is enough. A handler that logs the error makes another batch.
		b.orphaned.Do(func() { otel.Handle(err) })
	case err != nil:
		otel.Handle(err)
	}
}

// Flush hands over what the batcher holds, and flushes the pipeline.
func (b *Batcher) Flush(ctx context.Context) error {
	var held error
	err := b.pipeline.Flush(ctx, func(ctx context.Context) { held = b.stillHeld(b.drain(ctx), ctx.Err()) })
	return errors.Join(err, held)
}

// Shutdown hands over what the batcher holds, and shuts the pipeline down.
// Later calls wait for the first and return nil.
func (b *Batcher) Shutdown(ctx context.Context) error {
	if b.stopping.Swap(true) {
		select {
		case <-b.done:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(b.done)
	var held error
	err := b.pipeline.Shutdown(ctx, func(ctx context.Context) { held = b.finish(ctx) })

	// A meter waits for the application's callbacks before it lets go of ours.
	// The worker gives it one grace period, since life has ended.
	var w worker.Worker
	w.Post(b.metrics.Close)
	w.Close(b.life)
	return errors.Join(err, held)
}

// finish closes the queue and empties it. Once ctx has ended, no hand-over waits
// for an answer, and so the rest is quick. It is finished for as long as it makes
// progress, so that every item reaches the spool or is counted as lost.
func (b *Batcher) finish(ctx context.Context) error {
	b.queue.close()
	b.own.close()
	if b.open != nil {
		b.open.Close(b.queue.addLast)
	}
	held := b.drain(ctx)
	b.stop()
	for before := held + 1; 0 < held && held < before; {
		grace, cancel := context.WithTimeout(context.Background(), worker.Grace)
		before, held = held, b.drain(grace)
		cancel()
	}
	return b.stillHeld(held, fmt.Errorf("no progress in %v", worker.Grace))
}

func (b *Batcher) drain(ctx context.Context) (held int) {
	return b.queue.drain(ctx) + b.own.drain(ctx)
}

func (b *Batcher) stillHeld(items int, reason error) error {
	if items == 0 {
		return nil
	}
	return fmt.Errorf("holdfast: %d %s %w in %s: %w", items, b.pipeline.Signal().Noun, delivery.ErrQueued, b.name, reason)
}
