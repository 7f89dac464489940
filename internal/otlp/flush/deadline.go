package flush

import (
	"context"
	"sync/atomic"
	"time"
)

type wholeKey struct{}

// WholeDeadline marks the context of a caller that owns the process's exit. Shutdown then
// goes on until its deadline, if it has one.
func WholeDeadline(ctx context.Context) context.Context {
	if _, ok := ctx.Deadline(); !ok {
		return ctx
	}
	return context.WithValue(ctx, wholeKey{}, true)
}

// UsesWholeDeadline reports whether ctx has that mark.
func UsesWholeDeadline(ctx context.Context) bool { return ctx.Value(wholeKey{}) != nil }

// A Reserve leaves the last tenth of a deadline unused, because programs stop three providers
// in turn with one context, and the SDK skips its processors once that has ended. It is safe
// for concurrent use.
type Reserve struct {
	// spent is the latest deadline of which a call has used all but the tenth.
	spent atomic.Pointer[time.Time]
}

// Limit returns the context in which a call may wait. The SDK makes several calls to stop one
// exporter, so the tenth that one of them has left is not divided again for the next.
func (r *Reserve) Limit(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok || UsesWholeDeadline(ctx) {
		return ctx, func() {}
	}
	limit := deadline.Add(-time.Until(deadline) / 10)
	if spent := r.spent.Load(); spent != nil && spent.Equal(deadline) {
		limit = time.Now()
	}
	ctx, cancel := context.WithDeadline(ctx, limit)
	return ctx, func() {
		if cancel(); !time.Now().Before(limit) {
			r.spent.Store(&deadline)
		}
	}
}
