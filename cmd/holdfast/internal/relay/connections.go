package relay

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections bounds the open connections, each of which takes memory. Making a new
// one wait would let idle ones lock everybody out, so it closes the one on which
// nothing has begun or ended for longest.
type connections struct {
	max int

	mu     sync.Mutex
	order  list.List // of net.Conn, least recently changed first
	places map[net.Conn]*list.Element
}

func newConnections(most int) *connections {
	return &connections{max: most, places: map[net.Conn]*list.Element{}}
}

// changed is a server's ConnState.
func (c *connections) changed(conn net.Conn, state http.ConnState) {
	if oldest := c.note(bare(conn), state); oldest != nil {
		_ = oldest.Close() // it may be closed already
	}
}

func (c *connections) note(conn net.Conn, state http.ConnState) (oldest net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch place := c.places[conn]; {
	case state == http.StateNew:
		c.places[conn] = c.order.PushBack(conn)
		if len(c.places) > c.max {
			oldest = c.order.Remove(c.order.Front()).(net.Conn)
			delete(c.places, oldest)
		}
	case place == nil:
	case state == http.StateClosed:
		c.order.Remove(place)
		delete(c.places, conn)
	default:
		c.order.MoveToBack(place)
	}
	return oldest
}

// bare returns a connection that closes at once. Closing TLS writes, and so may wait.
func bare(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

type connKey struct{}

// withConn is a server's ConnContext, for connOf.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, bare(conn))
}

func connOf(req *http.Request) net.Conn { return req.Context().Value(connKey{}).(net.Conn) }
