//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"syscall"
	"time"
)

const (
	// warmUp is the healthy time before the first fault.
	warmUp = 3 * time.Second
	// recovery is the healthy time after each fault. It outlasts the wait of an
	// open breaker, so that each fault meets an exporter that is sending.
	recovery = 7 * time.Second
)

type fault struct {
	what       string
	lasts      time.Duration
	begin, end func(context.Context, *trial) error
}

var faults = map[string]fault{
	"stop": {
		what:  "the backend is stopped",
		lasts: 8 * time.Second,
		begin: func(ctx context.Context, t *trial) error { return t.server.stop(ctx) },
		end:   func(ctx context.Context, t *trial) error { return t.server.start(ctx) },
	},
	// This outlasts the 10 s that an exporter waits for an answer. The backend
	// wakes to find requests that their senders have given up on.
	"freeze": {
		what:  "the backend is frozen",
		lasts: 14 * time.Second,
		begin: func(_ context.Context, t *trial) error { return t.server.signal(syscall.SIGSTOP) },
		end:   func(_ context.Context, t *trial) error { return t.server.signal(syscall.SIGCONT) },
	},
	"404": badReload(http.StatusNotFound),
	"500": badReload(http.StatusInternalServerError),
}

// badReload gives the proxy a mistaken configuration, and then takes it back.
func badReload(status int) fault {
	return fault{
		what:  fmt.Sprint("the proxy answers ", status),
		lasts: 5 * time.Second,
		begin: func(ctx context.Context, t *trial) error { return t.proxy.reload(ctx, fmt.Sprint("return ", status)) },
		end:   func(ctx context.Context, t *trial) error { return t.proxy.reload(ctx, t.proxy.forwarding()) },
	}
}

func (f fault) play(ctx context.Context, t *trial) error {
	if err := f.begin(ctx, t); err != nil {
		return err
	}
	if err := sleep(ctx, f.lasts); err != nil {
		return err
	}
	if err := f.end(ctx, t); err != nil {
		return err
	}
	return sleep(ctx, recovery)
}
