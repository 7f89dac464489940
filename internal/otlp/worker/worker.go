// Package worker runs tasks in the background, for callers that hold a lock or
// must not wait.
package worker

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// Grace bounds the wait for the application's code where it ought to be quick:
// a span processor, an error handler, or an HTTP client whose request was
// canceled.
const Grace = time.Second

// overloadedAt is the number of waiting tasks at which a worker is overloaded.
const overloadedAt = 4096

var errClosed = errors.New("the worker is closed")

// A Worker runs tasks in order, on a goroutine that exists only while there are
// any. To keep the tasks bounded, check Overloaded before posting one that can
// be left out. The zero value is ready, and is safe for concurrent use.
type Worker struct {
	mu      sync.Mutex
	tasks   []func()
	running bool
	closed  bool
}

// Post queues task. It returns false if the worker is closed.
func (w *Worker) Post(task func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	w.tasks = append(w.tasks, task)
	if !w.running {
		w.running = true
		go w.run()
	}
	return true
}

func (w *Worker) run() {
	for task := w.next(); task != nil; task = w.next() {
		task()
	}
}

func (w *Worker) next() (task func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = len(w.tasks) > 0
	if w.running {
		task, w.tasks[0] = w.tasks[0], nil
		w.tasks = w.tasks[1:]
	}
	return task
}

// Overloaded reports whether tasks have piled up, as they do behind a span
// processor or an error handler that is stuck.
func (w *Worker) Overloaded() bool { return w.waiting() >= overloadedAt }

func (w *Worker) waiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.tasks)
}

// CatchUp waits for the tasks posted so far, or until ctx ends. It does not
// wait for a worker that is overloaded.
func (w *Worker) CatchUp(ctx context.Context) {
	if !w.idle() && !w.Overloaded() {
		w.wait(ctx)
	}
}

func (w *Worker) idle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.running
}

// Do queues task, and returns its error. If ctx ends first it returns the cause, and
// the task still runs.
func (w *Worker) Do(ctx context.Context, task func() error) error {
	done := make(chan error, 1)
	if !w.Post(func() { done <- task() }) {
		return errClosed
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *Worker) wait(ctx context.Context) { _ = w.Do(ctx, func() error { return nil }) }

// Close waits for the tasks for one Grace period, and for further ones while
// the tasks make progress and ctx lasts. It abandons the rest, and reports
// whether there were any.
func (w *Worker) Close(ctx context.Context) (abandoned bool) {
	for waiting := math.MaxInt - 1; ; {
		period, cancel := context.WithTimeout(context.Background(), Grace)
		w.wait(period)
		cancel()
		before := waiting + 1 // the one that wait posted is no lack of progress
		waiting = w.waiting()
		if waiting == 0 || waiting >= before || ctx.Err() != nil {
			break
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	abandoned = len(w.tasks) > 0
	w.closed, w.tasks = true, nil
	return abandoned
}
