// Command tiers shows how retries multiply when each of three tiers tries three
// times, and how a budget in each tier stops that.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/holdfast/holdfast/resilience"
)

const calls = 1000

var (
	errDown = errors.New("down")

	// The waits are as short as can be, since only the counts matter here.
	policy = resilience.Tries(3).Base(time.Nanosecond)
)

type service func(context.Context) (string, error)

// tier returns a service that calls next, with retries.
func tier(next service, budget *resilience.Budget) service {
	return func(ctx context.Context) (string, error) {
		return resilience.Attempt(ctx, policy, next, resilience.WithBudget(budget))
	}
}

// run makes the calls through three tiers, to a database that fails every nth
// request.
func run(n int, newBudget func() *resilience.Budget) (requests, succeeded int) {
	front := service(func(context.Context) (string, error) {
		requests++
		if requests%n == 0 {
			return "", errDown
		}
		return "row", nil
	})
	for range 3 {
		front = tier(front, newBudget())
	}
	for range calls {
		if _, err := front(context.Background()); err == nil {
			succeeded++
		}
	}
	return requests, succeeded
}

func report(w io.Writer) {
	none := func() *resilience.Budget { return nil }
	tenth := func() *resilience.Budget { return resilience.NewBudget(0.1, 10) }

	fmt.Fprintf(w, "%d calls through 3 tiers of 3 tries\n", calls)
	fmt.Fprintf(w, "%-14s %-8s %8s %9s %10s\n", "database", "budgets", "requests", "per call", "succeeded")
	for _, row := range []struct {
		database, budgets string
		failEvery         int
		newBudget         func() *resilience.Budget
	}{
		{"down", "no", 1, none},
		{"down", "yes", 1, tenth},
		{"fails 1 in 20", "no", 20, none},
		{"fails 1 in 20", "yes", 20, tenth},
	} {
		requests, succeeded := run(row.failEvery, row.newBudget)
		fmt.Fprintf(w, "%-14s %-8s %8d %9.2f %10d\n", row.database, row.budgets, requests, float64(requests)/calls, succeeded)
	}
}

func main() { report(os.Stdout) }
