package delivery

import (
	"context"
	"math"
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
func (w *worker) overloaded() bool { return w.load() >= 4096 }

func (w *worker) load() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.tasks)
}

// catchUp waits for the tasks posted so far, or until ctx ends.
func (w *worker) catchUp(ctx context.Context) {
	done := make(chan struct{})
	if w.post(func() { close(done) }) {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// close gives the tasks a grace period, and more of them while they make
// progress and ctx lasts. It abandons the rest, and says if there were any.
func (w *worker) close(ctx context.Context) (abandoned bool) {
	for load := math.MaxInt; ; {
		period, cancel := context.WithTimeout(context.Background(), grace)
		w.catchUp(period)
		cancel()
		before := load
		if load = w.load(); load == 0 || load >= before || ctx.Err() != nil {
			break
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	abandoned = len(w.tasks) > 0
	w.closed, w.tasks = true, nil
	return abandoned
}
