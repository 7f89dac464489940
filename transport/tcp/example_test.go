package tcp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/tcp"
)

func listen() net.Listener {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	return ln
}

func ExampleNewListener() {
	ln, server := listen(), &http.Server{ReadHeaderTimeout: 10 * time.Second}

	err := server.Serve(tcp.NewListener(ln))
	if errors.Is(err, tcp.ErrGaveUp) {
		log.Fatal(err) // let the supervisor start a fresh process
	}
}

func ExampleWithPolicy() {
	ln, server := listen(), &http.Server{ReadHeaderTimeout: 10 * time.Second}

	policy := resilience.Forever().Base(5 * time.Millisecond).Cap(time.Second)
	ln = tcp.NewListener(ln, tcp.WithPolicy(policy))

	log.Fatal(server.Serve(ln))
}

func ExampleWithClassifier() {
	ln, server := listen(), &http.Server{ReadHeaderTimeout: 10 * time.Second}
	errBadPreamble := errors.New("bad preamble")

	ln = tcp.NewListener(ln, tcp.WithClassifier(func(err error) tcp.Class {
		if errors.Is(err, errBadPreamble) {
			return tcp.PerConnection
		}
		return tcp.Classify(err)
	}))

	log.Fatal(server.Serve(ln))
}

func ExampleServe() {
	ln := listen()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	err := tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) {
		_, _ = io.Copy(conn, conn)
	}, tcp.WithMaxConnections(1000), tcp.WithGracePeriod(10*time.Second))

	if err != nil {
		log.Print(err)
	}
}

func ExampleDialer_DialContext() {
	dialer := tcp.NewDialer(tcp.WithPolicy(resilience.Tries(5)), tcp.WithAttemptTimeout(2*time.Second), tcp.WithJitter())
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}

	client.CloseIdleConnections()
}

func ExampleDialer_KeepConnected() {
	address := listen().Addr().String()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	err := tcp.NewDialer(tcp.WithJitter()).KeepConnected(ctx, "tcp", address, func(_ context.Context, conn net.Conn) error {
		_, err := io.Copy(os.Stdout, conn)
		return err
	})

	if err != nil {
		log.Print(err)
	}
}
