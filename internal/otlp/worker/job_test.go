package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

var errTask = errors.New("the task failed")

// A slowJob takes a minute to fail.
type slowJob struct {
	*worker.Job
	runs, reports atomic.Int32
}

func newSlowJob() *slowJob {
	j := new(slowJob)
	j.Job = worker.NewJob(func() error {
		j.runs.Add(1)
		time.Sleep(time.Minute)
		return errTask
	}, func(error) { j.reports.Add(1) })
	return j
}

func TestOneRunServesTheRequestsBeforeItAndNoneAfter(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		j, began := newSlowJob(), time.Now()
		j.Post()
		synctest.Wait()
		for range 100 {
			j.Post()
			j.PostAfter(time.Hour)
		}
		check.ErrorIs(t, j.Do(t.Context()), errTask)
		check.Equal(t, "time spent", time.Since(began), 2*time.Minute)
		time.Sleep(2 * time.Hour)
		check.Equal(t, "runs", j.runs.Load(), 2)
		check.Equal(t, "errors that nobody waited for", j.reports.Load(), 1)
	})
}

func TestLaterRequestsDoNotPutOffADelayedRun(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		j := newSlowJob()
		for range 4 {
			check.Equal(t, "runs before the delay is up", j.runs.Load(), 0)
			j.PostAfter(4 * time.Second)
			time.Sleep(time.Second)
		}
		synctest.Wait()
		check.Equal(t, "runs", j.runs.Load(), 1)
		time.Sleep(time.Minute)
	})
}

func TestCloseRunsItsTaskLastEvenIfItStopsWaiting(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		j, began, closed := newSlowJob(), time.Now(), make(chan time.Time, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check.ErrorIs(t, j.Do(ctx), context.DeadlineExceeded)
		j.PostAfter(time.Second)
		check.ErrorIs(t, j.Close(ctx, func() error {
			closed <- time.Now()
			return nil
		}), context.DeadlineExceeded)
		j.Post()
		check.Equal(t, "closed after", (<-closed).Sub(began), time.Minute)
		time.Sleep(time.Hour)
		check.Equal(t, "runs", j.runs.Load(), 1)
	})
}
