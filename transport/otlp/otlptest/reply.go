package otlptest

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// A Reply is what the collector does with a request. The zero value accepts it.
type Reply struct {
	status     int // HTTP's; zero accepts
	message    string
	retryAfter time.Duration
	rejected   int64
	delay      time.Duration
	hang       bool
	reset      bool
}

// Accept takes all of a request.
func Accept() Reply { return Reply{} }

// Partial takes a request but reports that many items as rejected. With none,
// the message is a warning.
func Partial(rejected int64, message string) Reply {
	return Reply{rejected: rejected, message: message}
}

// Throttle answers 429 with a Retry-After of d, rounded up to whole seconds.
// Over gRPC it answers RESOURCE_EXHAUSTED with a RetryInfo of d.
func Throttle(d time.Duration) Reply {
	return Reply{status: http.StatusTooManyRequests, message: "slow down", retryAfter: d}
}

// Fail answers with an HTTP status, or over gRPC with the code that means the
// same to an exporter.
func Fail(status int, message string) Reply { return Reply{status: status, message: message} }

// Hang reads a request and never answers.
func Hang() Reply { return Reply{hang: true} }

// Reset reads a request and resets its connection.
func Reset() Reply { return Reply{reset: true} }

// After delays the reply by d. If the client leaves meanwhile, nothing is
// accepted.
func (r Reply) After(d time.Duration) Reply {
	r.delay = d
	return r
}

type connKey struct{}

// receive logs req and carries out its reply, up to the answer itself. It
// returns false if there is to be no answer.
func (c *Collector) receive(ctx context.Context, req Request) (Reply, bool) {
	c.mu.Lock()
	index, decide := len(c.requests), c.standing
	if !c.countOnly {
		c.requests = append(c.requests, req)
	}
	if len(c.script) > 0 {
		next := c.script[0]
		c.script, decide = c.script[1:], func(Request) Reply { return next }
	}
	c.mu.Unlock()

	reply := decide(req)
	switch {
	case reply.hang:
		<-ctx.Done()
		return reply, false
	case !sleep(ctx, reply.delay):
		return reply, false
	case reply.reset:
		resetConn(ctx.Value(connKey{}).(net.Conn))
		return reply, false
	case reply.status == 0:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.items += int64(req.Items) - min(max(reply.rejected, 0), int64(req.Items))
		if !c.countOnly {
			c.requests[index].Accepted = true
		}
	}
	return reply, true
}

func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

func resetConn(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // RST instead of FIN
	}
	_ = conn.Close()
}
