package worker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// Each bubble also fails if it ends with the worker's goroutine still there.

func TestTasksRunInOrderAndPostDoesNotWait(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		var w worker.Worker
		var order []int
		began := time.Now()
		w.Post(func() {
			time.Sleep(time.Minute)
			order = append(order, 1)
			w.Post(func() { order = append(order, 3) })
		})
		w.Post(func() { order = append(order, 2) })
		check.Equal(t, "time spent posting", time.Since(began), 0)
		w.CatchUp(t.Context())
		check.Equal(t, "time spent catching up", time.Since(began), time.Minute)
		synctest.Wait()
		w.Post(func() { order = append(order, 4) }) // the goroutine has ended, so this starts another
		check.Equal(t, "abandoned", w.Close(t.Context()), false)
		check.Equal(t, "order", order, []int{1, 2, 3, 4})
	})
}

func TestCatchUpEndsWithItsContextAndSkipsAnOverloadedWorker(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		var w worker.Worker
		stuck, began := make(chan struct{}), time.Now()
		w.Post(func() { <-stuck })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.CatchUp(ctx)
		check.Equal(t, "overloaded by one task", w.Overloaded(), false)
		for range 10_000 {
			w.Post(func() {})
		}
		check.Equal(t, "overloaded", w.Overloaded(), true)
		w.CatchUp(t.Context())
		check.Equal(t, "time spent", time.Since(began), time.Second)

		close(stuck)
		synctest.Wait()
		check.Equal(t, "overloaded afterward", w.Overloaded(), false)
	})
}

func TestCloseWaitsOnlyWhileTasksMakeProgress(t *testing.T) {
	for name, tc := range map[string]struct {
		each, allowed time.Duration
		took          time.Duration
		started       int
	}{
		"slow tasks":           {each: 700 * time.Millisecond, allowed: time.Hour, took: 3500 * time.Millisecond, started: 5},
		"a stuck task":         {each: time.Minute, allowed: time.Hour, took: 2 * worker.Grace, started: 1},
		"a context that ended": {each: 700 * time.Millisecond, took: worker.Grace, started: 2},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				var w worker.Worker
				started, began := make(chan struct{}, 6), time.Now()
				for range 5 {
					w.Post(func() {
						started <- struct{}{}
						time.Sleep(tc.each)
					})
				}
				ctx, cancel := context.WithTimeout(t.Context(), tc.allowed)
				defer cancel()
				check.Equal(t, "abandoned", w.Close(ctx), tc.started < 5)
				check.Equal(t, "time spent", time.Since(began), tc.took)
				check.Equal(t, "a later task is taken", w.Post(func() { started <- struct{}{} }), false)
				time.Sleep(time.Hour)
				check.Equal(t, "tasks started", len(started), tc.started)
			})
		})
	}
}
