package tcp_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

func echo(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) }

// serve runs Serve. The function it returns ends the context, and waits.
func serve(t *testing.T, ln net.Listener, handle func(context.Context, net.Conn), opts ...tcp.Option) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := inBackground(func() error { return tcp.Serve(ctx, ln, handle, opts...) })
	return func() {
		t.Helper()
		cancel()
		check.NoError(t, <-done)
	}
}

func checkEchoes(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	check.NoError(t, err)
	reply := make([]byte, 4)
	_, err = io.ReadFull(conn, reply)
	check.NoError(t, err)
	check.Equal(t, "reply", string(reply), "ping")
}

func checkClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	check.ErrorIs(t, err, io.EOF)
}

// tlsConfigs returns a server's and a client's settings for 127.0.0.1.
func tlsConfigs() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	client = s.Client().Transport.(*http.Transport).TLSClientConfig
	client.ServerName = "127.0.0.1"
	return s.TLS, client
}

func TestServeHandlesConnectionsAtOnce(t *testing.T) {
	ln, rec := recorded(loopback(t))
	stop := serve(t, ln, echo, tcp.WithGracePeriod(0))
	first, second := dial(t, ln), dial(t, ln)
	checkEchoes(t, second)
	checkEchoes(t, first)
	stop()
	checkClosed(t, first)
	check.ErrorIs(t, acceptOnce(ln), net.ErrClosed)
	check.Equal(t, "spans", len(rec.Started()), 0)
}

func TestServeTLS(t *testing.T) {
	server, client := tlsConfigs()
	for name, wrap := range map[string]func(net.Listener) net.Listener{
		"bare":    func(ln net.Listener) net.Listener { return tls.NewListener(ln, server) },
		"outside": func(ln net.Listener) net.Listener { return tls.NewListener(tcp.NewListener(ln), server) },
		"inside":  func(ln net.Listener) net.Listener { return tcp.NewListener(tls.NewListener(ln, server)) },
	} {
		t.Run(name, func(t *testing.T) {
			ln := wrap(loopback(t))
			stop := serve(t, ln, echo, tcp.WithGracePeriod(0))
			silent := dial(t, ln) // its handshake must hold up neither others nor the end
			checkEchoes(t, tls.Client(dial(t, ln), client))
			stop()
			checkClosed(t, silent)
		})
	}
}

func TestServeDoesNotWaitOnATLSPeerThatWillNotRead(t *testing.T) {
	server, client := tlsConfigs()
	client.InsecureSkipVerify = true // the bubble's clock is not the certificate's
	server.SessionTicketsDisabled = true
	check.InBubble(t, func(t *testing.T) {
		inner := newFake()
		stop := serve(t, tls.NewListener(inner, server), echo, tcp.WithGracePeriod(time.Second))
		checkEchoes(t, tls.Client(inner.dial(), client))
		stop()
		check.Equal(t, "returned at", time.Since(inner.start), time.Second)
	})
}

func TestServeLetsHandlersFinish(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake()
		stop := serve(t, inner, func(ctx context.Context, conn net.Conn) {
			time.Sleep(2 * time.Second)
			if ctx.Err() == nil {
				_, _ = io.WriteString(conn, "finished")
			}
		})
		conn := inner.dial()
		read := inBackground(func() error {
			reply, err := io.ReadAll(conn)
			check.Equal(t, "reply", string(reply), "finished")
			return err
		})
		synctest.Wait()
		stop()
		check.NoError(t, <-read)
		check.Equal(t, "returned at", time.Since(inner.start), 2*time.Second)
	})
}

func TestServeEndsWhatOutlastsTheGracePeriod(t *testing.T) {
	for name, handle := range map[string]func(context.Context, net.Conn){
		"reading":                echo,
		"waiting on its context": func(ctx context.Context, _ net.Conn) { <-ctx.Done() },
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				inner := newFake()
				stop := serve(t, inner, func(ctx context.Context, conn net.Conn) {
					handle(ctx, conn)
					time.Sleep(time.Second) // Serve waits for this too
				})
				conn := inner.dial()
				synctest.Wait()
				stop()
				check.Equal(t, "returned at", time.Since(inner.start), 6*time.Second)
				checkClosed(t, conn)
			})
		})
	}
}

func TestServeAbortsWhicheverConnectionsAreLeft(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake()
		stop := serve(t, inner, echo)
		var conns []net.Conn
		for range 6 {
			conns = append(conns, inner.dial())
			synctest.Wait()
		}
		for _, i := range []int{0, 5, 3} {
			check.NoError(t, conns[i].Close())
			synctest.Wait()
		}
		stop()
		for _, i := range []int{1, 2, 4} {
			checkClosed(t, conns[i])
		}
	})
}

func TestAHandlersContextHasTheValuesAndEndsWithTheHandler(t *testing.T) {
	type key struct{}
	for name, use := range map[string]func(context.Context) context.Context{
		"unused until then": func(ctx context.Context) context.Context { return ctx },
		"with a child": func(ctx context.Context) context.Context {
			child, cancel := context.WithCancel(ctx)
			t.Cleanup(cancel)
			check.NoError(t, child.Err())
			return child
		},
	} {
		check.InBubble(t, func(t *testing.T) {
			inner, kept := newFake(), make(chan context.Context, 1)
			serving, stop := context.WithTimeout(context.WithValue(t.Context(), key{}, name), time.Hour)
			done := inBackground(func() error {
				return tcp.Serve(serving, inner, func(ctx context.Context, _ net.Conn) { kept <- use(ctx) })
			})
			checkClosed(t, inner.dial())
			ctx := <-kept
			check.ErrorIs(t, ctx.Err(), context.Canceled)
			check.ErrorIs(t, context.Cause(ctx), context.Canceled)
			<-ctx.Done()
			_, hasDeadline := ctx.Deadline()
			check.Equal(t, "value and deadline", []any{ctx.Value(key{}), hasDeadline}, []any{name, false})
			stop()
			check.NoError(t, <-done)
		})
	}
}

func TestServeStopsDuringABackoff(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errShort)
		stop := serve(t, inner, echo, tries(5))
		time.Sleep(15 * ms)
		stop()
		check.Equal(t, "returned at", time.Since(inner.start), 15*ms)
	})
}

func TestServeWithAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ln := loopback(t)
	check.NoError(t, tcp.Serve(ctx, ln, echo))
	check.ErrorIs(t, acceptOnce(ln), net.ErrClosed)
}

func TestServeWithoutAHandler(t *testing.T) {
	check.ErrorHas(t, tcp.Serve(t.Context(), newFake(), nil), "handler")
}

func TestServeDrainsAfterGivingUp(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(nil).failWith(errShort)
		err := tcp.Serve(t.Context(), inner, echo, tries(3), tcp.WithGracePeriod(time.Second))
		check.ErrorIs(t, err, tcp.ErrGaveUp, errShort)
		check.Equal(t, "returned at", time.Since(inner.start), 30*ms+time.Second)
		check.ErrorIs(t, acceptOnce(inner.failWith(nil)), net.ErrClosed)
	})
}

func TestServeTriesAtOnceWhenAConnectionCloses(t *testing.T) {
	for name, wrap := range map[string]func(*tcp.Listener) net.Listener{
		"a Listener":             func(ln *tcp.Listener) net.Listener { return ln },
		"a Listener beneath TLS": func(ln *tcp.Listener) net.Listener { return tls.NewListener(ln, new(tls.Config)) },
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				inner := newFake(nil, nil, nil, nil).failWith(errShort)
				ln, rec := recorded(inner, tries(3))
				var opened atomic.Int64
				err := tcp.Serve(t.Context(), wrap(ln), func(context.Context, net.Conn) {
					time.Sleep(time.Duration(opened.Add(1)) * 4 * ms)
				})

				// The early tries neither spend the count nor move the schedule.
				check.ErrorIs(t, err, tcp.ErrGaveUp)
				check.Equal(t, "accepts", inner.acceptedAt()[4:], []time.Duration{0, 4 * ms, 8 * ms, 10 * ms, 12 * ms, 16 * ms, 30 * ms})
				check.Equal(t, "remaining", rec.Attempts().Strings(telemetry.RemainingKey), []string{"2", "2", "2", "1", "1", "1", "0"})
				check.Equal(t, "waits", rec.Attempts().Durations(telemetry.WaitKey), []time.Duration{10 * ms, 20 * ms})
			})
		})
	}
}

func TestServeCapsOpenConnections(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake()
		ln := tcp.NewListener(inner)
		done := inBackground(func() error { return tcp.Serve(t.Context(), ln, echo, tcp.WithMaxConnections(2)) })
		first, _, third := inner.dial(), inner.dial(), inner.dial()
		synctest.Wait()
		check.Equal(t, "clients in the backlog", len(inner.conns), 1)
		first.Close()
		checkEchoes(t, third)

		ln.Close() // while full, and so not in Accept
		check.ErrorIs(t, <-done, net.ErrClosed)
	})
}

func TestServeSharesALimiter(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		rec, inner, limiter := spantest.New(), newFake(), resilience.NewLimiter(1, 2)
		stop := serve(t, inner, echo, tcp.WithLimiter(limiter), tcp.WithMaxConnections(2),
			tcp.WithConnectionSpans(), tcp.WithTracerProvider(rec.TracerProvider))
		check.Equal(t, "another user's token", limiter.Allow(), true)
		checkEchoes(t, inner.dial())
		checkClosed(t, inner.dial())
		checkClosed(t, inner.dial())
		time.Sleep(time.Second)
		checkEchoes(t, inner.dial())
		stop()
		check.Equal(t, "refusals", spantest.Spans(rec.Ended()).Strings(telemetry.RefusedByKey), []string{"limiter", "limiter", "", ""})
	})
}

func TestServeSpansEachConnection(t *testing.T) {
	type key struct{}
	ln, rec := recorded(loopback(t), tcp.WithName("echo"))
	ctx, outer := rec.TracerProvider.Tracer("test").Start(context.WithValue(t.Context(), key{}, "value"), "main")
	defer outer.End()
	ctx, cancel := context.WithCancel(ctx)
	conn := dial(t, ln)

	var seen context.Context
	check.NoError(t, tcp.Serve(ctx, ln, func(ctx context.Context, _ net.Conn) {
		seen = ctx
		cancel()
	}, tcp.WithConnectionSpans()))

	spans := spantest.Spans(rec.Ended())
	check.Equal(t, "components", spans.Strings(telemetry.ComponentKey), []string{"connection"})
	check.Equal(t, "names", spans.Strings(telemetry.NameKey), []string{"echo"})
	check.Equal(t, "span name", spans[0].Name(), telemetry.ConnectionSpan)
	check.Equal(t, "has a parent", spans[0].Parent().IsValid(), false)
	check.Equal(t, "peer", spantest.Attr(spans[0], semconv.NetworkPeerPortKey).AsInt64(), int64(conn.LocalAddr().(*net.TCPAddr).Port))
	check.Equal(t, "handler's span", trace.SpanContextFromContext(seen).SpanID(), spans[0].SpanContext().SpanID())
	check.Equal(t, "handler's value", seen.Value(key{}), "value")
}

func TestServeSurvivesItsHandlers(t *testing.T) {
	reports := make(chan error, 1)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { reports <- err }))
	defer otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))

	for wantSpans, opts := range map[int][]tcp.Option{1: nil, 3: {tcp.WithConnectionSpans()}} {
		ln, rec := recorded(loopback(t), opts...)
		var served atomic.Int64
		stop := serve(t, ln, func(ctx context.Context, conn net.Conn) {
			switch served.Add(1) {
			case 1:
				panic("boom\x1b[2J")
			case 2:
				runtime.Goexit()
			}
			echo(ctx, conn)
		}, tcp.WithMaxConnections(1), tcp.WithGracePeriod(0))
		checkClosed(t, dial(t, ln))
		checkClosed(t, dial(t, ln))
		checkEchoes(t, dial(t, ln))
		stop()

		report := <-reports
		check.ErrorHas(t, report, "boom", "serve_test.go")
		check.Equal(t, "escapes in the report", strings.Contains(report.Error(), "\x1b"), false)
		check.Equal(t, "spans", len(rec.Ended()), wantSpans)
		panicked := rec.With(semconv.ErrorTypeKey)
		check.Equal(t, "error types", panicked.Strings(semconv.ErrorTypeKey), []string{"panic"})
		check.Equal(t, "status", panicked[0].Status().Code, codes.Error)
		check.Equal(t, "event", panicked[0].Events()[0].Name, "exception")
	}
}
