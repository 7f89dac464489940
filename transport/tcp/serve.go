package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Serve accepts connections from ln and calls handle for each in a goroutine of
// its own. The connection is closed when handle returns. If handle panics, the
// panic goes to a span and to [otel.Handle], and the server goes on.
//
// When ctx ends or accepting fails for good, Serve closes ln and gives the
// handlers a grace period. Then it cancels their contexts, which have the
// values of ctx but outlast it, and closes their connections. It returns when
// every handler has: nil if ctx ended, and otherwise the error from Accept.
//
// Serve wraps ln with [NewListener], unless it is a [*Listener] already or has
// one embedded, as the result of tls.NewListener can. Such a Listener goes on
// accepting by its own options, and they are the defaults for opts. Errors
// of the wrapper's own are retried by those options too.
func Serve(ctx context.Context, ln net.Listener, handle func(context.Context, net.Conn), opts ...Option) error {
	if ln == nil || handle == nil {
		return errors.New("tcp.Serve needs a listener and a handler")
	}
	listener := listenerFor(ln, opts)
	s := &server{settings: listener.with(opts), listener: listener, handle: handle, baseCtx: context.WithoutCancel(ctx)}
	s.source.Component = telemetry.ComponentConnection
	if s.maxConns > 0 {
		s.slots = make(chan struct{}, s.maxConns)
	}

	defer s.drain()

	// The listener closes when ctx ends or the loop does, whichever is first.
	accepting, stop := context.WithCancel(ctx)
	defer stop()
	s.running.Go(func() {
		<-accepting.Done()
		listener.Close()
	})

	for s.takeSlot(ctx) {
		conn, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				break
			}
			return err
		}
		s.serve(conn, s.limiter == nil || s.limiter.Allow())
	}
	if ctx.Err() != nil {
		return nil
	}
	return listener.opError(net.ErrClosed)
}

type server struct {
	settings
	listener *Listener
	handle   func(context.Context, net.Conn)
	baseCtx  context.Context // has the values of the context given to Serve, and never ends
	slots    chan struct{}   // one for each open connection; nil if there is no cap
	running  sync.WaitGroup

	mu   sync.Mutex
	open []*connection // in no order
}

// A connection holds what is needed to abort a handler. Canceling through a shared
// parent context and context.AfterFunc would be shorter, but it measurably raises
// the cost of a short connection.
type connection struct {
	conn   net.Conn
	cancel context.CancelFunc
	index  int // in open, and guarded as that is
}

// takeSlot waits until another connection may be open. It returns false if the
// server is to stop instead.
func (s *server) takeSlot(ctx context.Context) bool {
	if s.slots != nil {
		select {
		case s.slots <- struct{}{}:
		case <-s.listener.closed:
			return false
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// drain waits for the handlers, and aborts them when the grace period is over.
func (s *server) drain() {
	aborted := make(chan struct{})
	graceOver := time.AfterFunc(s.grace, func() {
		defer close(aborted)
		s.abortAll()
	})
	s.running.Wait()
	if !graceOver.Stop() {
		<-aborted
	}
}

func (s *server) abortAll() {
	s.mu.Lock()
	open := slices.Clone(s.open)
	s.mu.Unlock()
	for _, c := range open {
		c.cancel()
	}
	var closing sync.WaitGroup // concurrently, in case one blocks
	for _, c := range open {
		conn := c.conn
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn() // its own Close could block, sending its alert to a peer that does not read
		}
		closing.Go(func() { conn.Close() })
	}
	closing.Wait()
}

// serve runs conn's handler in a goroutine, which owns conn.
func (s *server) serve(conn net.Conn, admitted bool) {
	ctx, cancel := context.WithCancel(s.baseCtx)
	c := &connection{conn: conn, cancel: cancel}
	s.mu.Lock()
	c.index, s.open = len(s.open), append(s.open, c)
	s.mu.Unlock()
	s.running.Add(1)
	go func() { //nolint:modernize // running.Go would allocate a second closure
		defer s.running.Done()
		defer s.release(c)
		s.run(ctx, c.conn, admitted)
	}()
}

func (s *server) release(c *connection) {
	c.cancel()
	c.conn.Close()
	s.mu.Lock()
	last := len(s.open) - 1
	s.open[c.index], s.open[last].index = s.open[last], c.index
	s.open = slices.Delete(s.open, last, last+1)
	s.mu.Unlock()
	for l := s.listener; l != nil; l = l.wrapped {
		trySend(l.connClosed)
	}
	if s.slots != nil {
		<-s.slots
	}
}

// run calls the handler, and records how that went.
func (s *server) run(ctx context.Context, conn net.Conn, admitted bool) {
	began := time.Now()
	var span *record.Connection
	if s.connectionSpans {
		ctx, span = s.source.BeginConnection(ctx, conn.RemoteAddr(), began)
	}
	defer func() {
		if value := recover(); value != nil {
			err, stack := errors.New("handler panicked: "+record.Clean(fmt.Sprint(value))), debug.Stack()
			if span == nil {
				_, span = s.source.BeginConnection(ctx, conn.RemoteAddr(), began)
			}
			span.Panicked(err, stack)
			otel.Handle(fmt.Errorf("holdfast: %s: %w\n%s", s.source.Name, err, stack))
		} else if span != nil {
			span.End()
		}
	}()

	if admitted {
		s.handle(ctx, conn)
	} else if span != nil {
		record.Refused(ctx, telemetry.ComponentLimiter)
	}
}
