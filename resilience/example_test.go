package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/resilience"
)

func ExampleRetry() {
	policy := resilience.Tries(5).Base(100 * time.Millisecond).Cap(500 * time.Millisecond)
	fmt.Println(policy.Delay(1), policy.Delay(2), policy.Delay(3), policy.Delay(4))
	// Output: 100ms 200ms 400ms 500ms
}

func ExampleAttemptIf() {
	ctx, policy, errNotFound := context.Background(), resilience.Tries(3).Base(time.Millisecond), errors.New("not found")
	fetchPrice := failing(resilience.RetryAfter(errors.New("busy"), 5*time.Millisecond))

	retryable := func(err error) bool { return !errors.Is(err, errNotFound) }
	price, err := resilience.AttemptIf(ctx, policy, fetchPrice, retryable, resilience.WithName("prices.fetch"))

	fmt.Println(price, err)
	// Output: 2 <nil>
}

func ExampleLimiter() {
	limiter := resilience.NewLimiter(100, 20) // per second, burst
	if !limiter.Allow() {
		fmt.Println("try again in", limiter.RetryAfter())
	}
}

func ExampleBreaker() {
	ctx, query := context.Background(), fail

	breaker := resilience.NewBreaker(5, 10*time.Second, resilience.WithName("database"))
	for range 6 {
		if err := breaker.Do(ctx, query); errors.Is(err, resilience.ErrOpen) {
			fmt.Println("refused while", breaker.State())
		}
	}
	// Output: refused while open
}

func ExampleBudget() {
	ctx, policy := context.Background(), resilience.Forever().Base(time.Nanosecond)
	fetchPrice := func(context.Context) (int, error) { return 0, errors.New("busy") }

	budget := resilience.NewBudget(0.1, 10) // shared by all calls to one dependency
	price, err := resilience.Attempt(ctx, policy, fetchPrice, resilience.WithBudget(budget))

	fmt.Println(price, err)
	// Output: 0 retry budget is spent: busy
}

func ExampleWithFailureRate() {
	breaker := resilience.NewBreaker(5, 10*time.Second, resilience.WithFailureRate(0.5, 20))

	for range 10 {
		_ = breaker.Do(context.Background(), succeed)
		_ = breaker.Do(context.Background(), fail)
	}
	fmt.Println(breaker.State())
	// Output: open
}

func ExampleBulkhead() {
	bulkhead := resilience.NewBulkhead(1, resilience.WithMaxWait(time.Millisecond))

	err := bulkhead.Do(context.Background(), func(ctx context.Context) error {
		return bulkhead.Do(ctx, succeed) // the only place is taken
	})
	fmt.Println(err)
	// Output: bulkhead is full
}
