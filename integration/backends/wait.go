//go:build linux

package main

import (
	"context"
	"fmt"
	"time"
)

// patience bounds each step that should take a moment. It is long so that a
// busy machine makes a run slow, and does not make it fail.
const patience = time.Minute

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// eventually calls check until it returns nil.
func eventually(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		last := check(ctx)
		if last == nil {
			return nil
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("%w (last seen: %w)", err, last)
		}
	}
}
