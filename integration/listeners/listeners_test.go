// Package listeners_test runs the accept loop behind real wrappers.
package listeners_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/soheilhy/cmux"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/transport/tcp"
)

// loops each greet every peer of a listener, until it fails.
var loops = map[string]func(context.Context, net.Listener) error{
	"Serve": func(ctx context.Context, ln net.Listener) error {
		return tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(request)))
			fmt.Fprint(conn, "hello")
		})
	},
	"net/http": func(ctx context.Context, ln net.Listener) error {
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })}
		defer context.AfterFunc(ctx, func() { server.Close() })()
		return server.Serve(tcp.NewListener(ln))
	},
}

const request = "GET / HTTP/1.0\r\n\r\n"

func greeted(conn net.Conn, preamble string) bool {
	defer conn.Close()
	fmt.Fprint(conn, preamble+request)
	answer, _ := io.ReadAll(conn)
	return bytes.HasSuffix(answer, []byte("hello"))
}

func TestPeersThatAProxyPolicyRefusesDoNotStopTheServer(t *testing.T) {
	const refused = 300
	for name, loop := range loops {
		t.Run(name, func(t *testing.T) {
			root, err := net.Listen("tcp", "127.0.0.1:0")
			check.NoError(t, err)
			var peers atomic.Int64
			ln := &proxyproto.Listener{Listener: root, ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) {
				if peers.Add(1) <= refused {
					return proxyproto.REJECT, errors.New("not one of our load balancers")
				}
				return proxyproto.REQUIRE, nil
			}}
			ended := make(chan error)
			go func() { ended <- loop(t.Context(), ln) }()
			for i := range refused + 3 {
				conn, err := net.Dial("tcp", root.Addr().String())
				check.NoError(t, err)
				check.Equal(t, fmt.Sprint("peer ", i, " is greeted"), greeted(conn, "PROXY TCP4 127.0.0.2 127.0.0.1 1000 80\r\n"), i >= refused)
			}
			check.NoError(t, ln.Close())
			check.ErrorIs(t, <-ended, net.ErrClosed)
		})
	}
}

func TestAClosedMultiplexerEndsTheServerPromptly(t *testing.T) {
	for name, loop := range loops {
		for closed, stop := range map[string]func(cmux.CMux, net.Listener){
			"cmux":     func(mux cmux.CMux, _ net.Listener) { mux.Close() },
			"its root": func(_ cmux.CMux, root net.Listener) { root.Close() },
		} {
			t.Run(name+" "+closed, func(t *testing.T) {
				check.InBubble(t, func(t *testing.T) {
					root := memnet.Listen()
					mux := cmux.New(tcp.NewListener(root))
					ln := mux.Match(cmux.HTTP1Fast())
					go func() { _ = mux.Serve() }()
					ended := make(chan error)
					go func() { ended <- loop(t.Context(), ln) }()
					for _, preamble := range []string{"", "no protocol that it knows", ""} {
						conn, err := root.Dial(t.Context(), "")
						check.NoError(t, err)
						check.Equal(t, "greeted after "+preamble, greeted(conn, preamble), preamble == "")
					}

					began := time.Now()
					stop(mux, root)
					if err := <-ended; !errors.Is(err, cmux.ErrServerClosed) && !errors.Is(err, cmux.ErrListenerClosed) && !errors.Is(err, net.ErrClosed) {
						t.Errorf("ended with %v", err)
					}
					check.Equal(t, "ended within 2 s", time.Since(began) < 2*time.Second, true)
				})
			})
		}
	}
}
