package delivery

import (
	"context"
	"sync"
)

// A worker runs tasks in order, on a goroutine that exists only while there
// are any. Those who post check its load, to keep it bounded.
type worker struct {
	mu      sync.Mutex
	tasks   []func()
	running bool
	closed  bool
}

func (w *worker) post(task func()) bool {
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

func (w *worker) run() {
	for task := w.next(); task != nil; task = w.next() {
		task()
	}
}

func (w *worker) next() (task func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running = len(w.tasks) > 0; w.running {
		task, w.tasks[0] = w.tasks[0], nil
		w.tasks = w.tasks[1:]
	}
	return task
}

// overloaded reports whether the tasks have piled up, as they do behind a span
// processor or an error handler that is stuck.
func (w *worker) overloaded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.tasks) >= 4096
}

// catchUp waits for the tasks posted so far, or until ctx ends.
func (w *worker) catchUp(ctx context.Context) {
	done := make(chan struct{})
	if !w.overloaded() && w.post(func() { close(done) }) {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// close abandons the tasks that have not begun, and takes no more.
func (w *worker) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed, w.tasks = true, nil
}
