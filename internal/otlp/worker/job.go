package worker

import (
	"context"
	"sync"
	"time"
)

// A Job is one task that is asked for again and again, such as syncing files, on a
// Worker of its own. One run serves every request made before it began, so requests
// do not pile up behind a run that hangs. It is safe for concurrent use.
type Job struct {
	task   func() error
	report func(error)
	worker Worker

	mu     sync.Mutex
	next   *jobRun     // the run that is queued and has not begun, or nil
	timer  *time.Timer // of PostAfter, or nil
	began  time.Time   // of the run in progress, or zero
	closed bool
}

type jobRun struct {
	done    chan struct{}
	err     error
	awaited bool
}

// NewJob returns a job that runs task. The error of a run for which nobody called
// Do goes to report.
func NewJob(task func() error, report func(error)) *Job { return &Job{task: task, report: report} }

// Post asks for a run, unless the job is closed.
func (j *Job) Post() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		j.queue()
	}
}

// PostAfter calls Post after delay, unless a run is already to come or begins meanwhile.
func (j *Job) PostAfter(delay time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed && j.next == nil && j.timer == nil {
		j.timer = time.AfterFunc(delay, j.Post)
	}
}

// Do asks for a run and returns its error, or the cause of ctx if that ends first.
func (j *Job) Do(ctx context.Context) error {
	j.mu.Lock()
	run := j.queue()
	run.awaited = true
	j.mu.Unlock()
	select {
	case <-run.done:
		return run.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Try is Do with a limit, of which the run in progress has used up its own time. So it
// does not wait at all for a task that hangs.
func (j *Job) Try(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience-j.BusyFor())
	defer cancel()
	return j.Do(ctx)
}

// BusyFor returns how long the run in progress has taken, or zero.
func (j *Job) BusyFor() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.began.IsZero() {
		return 0
	}
	return time.Since(j.began)
}

// Close makes Post and PostAfter do nothing. Then it runs last after any run that is
// queued or has begun, and waits for it as Worker.Do does.
func (j *Job) Close(ctx context.Context, last func() error) error {
	j.mu.Lock()
	j.closed = true
	j.stopTimer()
	j.mu.Unlock()
	return j.worker.Do(ctx, last)
}

func (j *Job) queue() *jobRun {
	if j.next == nil {
		j.stopTimer()
		j.next = &jobRun{done: make(chan struct{})}
		j.worker.Post(j.run)
	}
	return j.next
}

func (j *Job) stopTimer() {
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

func (j *Job) run() {
	j.mu.Lock()
	run := j.next
	j.next, j.began = nil, time.Now()
	j.mu.Unlock()
	defer close(run.done)
	run.err = j.task()
	j.mu.Lock()
	j.began = time.Time{}
	j.mu.Unlock()
	if run.err != nil && !run.awaited {
		j.report(run.err)
	}
}
