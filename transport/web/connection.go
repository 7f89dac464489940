package web

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// connection notes whether an attempt got as far as a connection.
type connection struct{ sought, made atomic.Bool }

func (c *connection) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { c.sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { c.made.Store(true) },
	})
}

// neverMade reports whether an attempt that failed with err is known to have sent
// nothing. A base transport that calls no hooks can show that only by a dial's error.
func (c *connection) neverMade(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return !c.made.Load() && (c.sought.Load() || ok && op.Op == "dial")
}
