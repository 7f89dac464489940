package flush

import (
	"context"
	"time"
)

type wholeKey struct{}

// WholeDeadline marks the context of a caller that owns the process's exit. Shutdown then
// goes on until its deadline, if it has one.
func WholeDeadline(ctx context.Context) context.Context {
	if _, ok := ctx.Deadline(); !ok {
		return ctx // the SDK's metric reader adds one, which is not the caller's
	}
	return context.WithValue(ctx, wholeKey{}, true)
}

// UsesWholeDeadline reports whether ctx has that mark.
func UsesWholeDeadline(ctx context.Context) bool { return ctx.Value(wholeKey{}) != nil }

// ForShutdown returns the context in which Shutdown sends. It leaves the last tenth of the
// time unused, because programs stop three providers in turn with one context, and the SDK
// skips its processors once that has ended.
func ForShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok || UsesWholeDeadline(ctx) {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-time.Until(deadline)/10))
}
