package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// ErrSlowDisk means that the caller stopped waiting for the disk, which may still do
// what it was asked.
var ErrSlowDisk = errors.New("the disk did not respond in time")

var errWriteHangs = errors.New("a write to the spool hangs, so data waits in memory until the disk responds")

// A writer appends entries to the spool on a goroutine of its own, since nothing can
// interrupt a write. It is safe for concurrent use.
type writer struct {
	spool *spool.Spool
	// paused says that entries are to stay in memory for now.
	paused func() bool
	// late is given the record of an entry whose caller had stopped waiting.
	late   func(*Entry, *spool.Record)
	warn   func(kind string, err error)
	worker worker.Worker
	// lastLate saves writing that entry twice. It is used only by the worker.
	lastLate *write

	mu sync.Mutex
	// began is when the write in progress did, or zero.
	began time.Time
}

// A write is one call's. The writer's lock guards it until done is closed.
type write struct {
	entry     *Entry
	record    *spool.Record
	err       error
	done      chan struct{}
	abandoned bool
}

// busyFor returns how long the write in progress has taken, or zero.
func (w *writer) busyFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began.IsZero() {
		return 0
	}
	return time.Since(w.began)
}

func (w *writer) hangs() bool { return w.busyFor() >= worker.Grace }

// writeWithin is write with a limit, of which the write in progress has used up its own
// time. So a disk that hangs delays only the calls that come in its first moments.
func (w *writer) writeWithin(patience time.Duration, r *Ref) error {
	r.Compress()
	if r.record == nil && w.paused() {
		return ErrSlowDisk
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience-w.busyFor())
	defer cancel()
	return w.write(ctx, r)
}

// write puts a compressed entry in the spool, or returns ErrSlowDisk when ctx ends.
func (w *writer) write(ctx context.Context, r *Ref) error {
	if r.record != nil {
		return nil
	}
	job := &write{entry: r.entry, done: make(chan struct{})}
	if ctx.Err() == nil {
		// Compressed bytes are never reused, so they may outlive the pin.
		batch, compressed := r.batch, r.compressed
		w.worker.Post(func() { w.run(job, batch, compressed) })
		select {
		case <-job.done:
		case <-ctx.Done():
		}
	}
	if w.abandon(job) {
		if w.hangs() {
			w.warn("hang", errWriteHangs)
		}
		return ErrSlowDisk
	}
	r.record = job.record
	return job.err
}

// abandon gives up a write, and returns false if that has ended.
func (w *writer) abandon(job *write) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	job.abandoned = job.record == nil && job.err == nil
	return job.abandoned
}

func (w *writer) run(job *write, batch spool.Batch, compressed pieces) {
	defer close(job.done)
	if !w.begin(job) {
		return
	}
	var record *spool.Record
	var err error
	if w.lastLate != nil && w.lastLate.entry == job.entry {
		record = w.lastLate.record
	} else {
		record, err = w.spool.Append(batch, nil, compressed.join())
	}
	if abandoned := w.end(job, record, err); abandoned && err == nil {
		w.lastLate = job
		w.late(job.entry, record)
	}
}

func (w *writer) begin(job *write) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !job.abandoned {
		w.began = time.Now()
	}
	return !job.abandoned
}

func (w *writer) end(job *write, record *spool.Record, err error) (abandoned bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began, job.record, job.err = time.Time{}, record, err
	return job.abandoned
}

// close closes the spool, once the write in progress has ended.
func (w *writer) close(ctx context.Context) error {
	return w.worker.Do(ctx, func() error { return w.spool.Close(context.Background()) })
}
