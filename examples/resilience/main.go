// Command resilience shows a retry, a classifier, a limiter and a breaker.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/resilience"
)

var (
	errBusy     = errors.New("busy")
	errNotFound = errors.New("not found")

	policy = resilience.Tries(5).Base(10 * time.Millisecond).Cap(30 * time.Millisecond)

	narrate = resilience.WithOnRetry(func(attempt int, err error, wait time.Duration) {
		fmt.Printf("  attempt %d: %v; waiting %v\n", attempt, err, wait)
	})
)

func main() {
	ctx := context.Background()
	retry(ctx)
	classify(ctx)
	limit()
	trip(ctx)
}

// service fails with each of errs in turn, and then answers.
func service(errs ...error) func(context.Context) (string, error) {
	return func(context.Context) (answer string, err error) {
		if len(errs) == 0 {
			return "42", nil
		}
		err, errs = errs[0], errs[1:]
		return "", err
	}
}

func retry(ctx context.Context) {
	fmt.Println("Retry:", policy)
	answer, err := resilience.Attempt(ctx, policy, service(errBusy, errBusy, errBusy), narrate)
	fmt.Printf("  answer %q, error %v\n", answer, err)
}

func classify(ctx context.Context) {
	fmt.Println("Classifier: only busy is worth another try")
	retryable := func(err error) bool { return errors.Is(err, errBusy) }
	answer, err := resilience.AttemptIf(ctx, policy, service(errBusy, errNotFound), retryable, narrate)
	fmt.Printf("  answer %q, error %v\n", answer, err)
}

func limit() {
	fmt.Println("Limiter: a burst of 3, then one an hour")
	limiter := resilience.NewLimiter(1.0/3600, 3)
	for request := 1; request <= 4; request++ {
		if limiter.Allow() {
			fmt.Printf("  request %d: allowed\n", request)
		} else {
			fmt.Printf("  request %d: refused; next token in %v\n", request, limiter.RetryAfter().Round(time.Minute))
		}
	}
}

func trip(ctx context.Context) {
	fmt.Println("Breaker: opens for 1s after 2 failures")
	breaker := resilience.NewBreaker(2, time.Second, resilience.WithOnStateChange(func(from, to resilience.State) {
		fmt.Printf("  %v -> %v\n", from, to)
	}))
	ask := service(errBusy, errBusy)
	for call := 1; call <= 4; call++ {
		err := breaker.Do(ctx, func(ctx context.Context) error {
			_, err := ask(ctx)
			return err
		})
		fmt.Printf("  call %d: error %v\n", call, err)
		if errors.Is(err, resilience.ErrOpen) {
			time.Sleep(breaker.RetryAfter())
		}
	}
}
