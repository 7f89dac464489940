package docs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/rpc"
	"github.com/holdfast/holdfast/transport/tcp"
	"github.com/holdfast/holdfast/transport/web"
)

var errNotFound = errors.New("not found")

// program is the code of the guides on servers and retries, pasted into one scope.
type program struct {
	server     *http.Server
	grpcServer *grpc.Server
	client     *http.Client
	retries    grpc.DialOption
	serve      func(net.Listener)
	serveRaw   func(context.Context, net.Listener)
	price      func(context.Context, func(context.Context) (int, error)) (int, error)
	keep       func(context.Context, string, func(net.Conn) error)
}

func paste(api http.Handler) program {
	health := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

	limiter := resilience.NewLimiter(100, 20) // per second, burst
	bulkhead := resilience.NewBulkhead(8)     // as many as the handler can work on at once
	breaker := resilience.NewBreaker(3, 10*time.Second, resilience.WithSlowCalls(5*time.Second))

	limit, shed, circuit := web.RateLimit(limiter), web.Shed(bulkhead), web.Circuit(breaker)

	mux := http.NewServeMux()
	mux.Handle("/api/", limit(shed(circuit(api))))
	mux.Handle("/healthz", health)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute}

	grpcServer := grpc.NewServer(grpc.ChainUnaryInterceptor(
		rpc.UnaryRateLimit(limiter), rpc.UnaryShed(bulkhead), rpc.UnaryCircuit(breaker)))

	policy := resilience.Tries(5).Base(100 * time.Millisecond).Cap(500 * time.Millisecond)

	client := &http.Client{Timeout: time.Minute, Transport: web.NewTransport(http.DefaultTransport, policy,
		web.WithBudget(resilience.NewBudget(0.1, 10)),
		web.WithJitter(),
		web.WithAttemptTimeout(10*time.Second),
		web.WithBreakerPerHost(5, 10*time.Second))}

	retries := grpc.WithChainUnaryInterceptor(rpc.UnaryRetry(policy,
		rpc.WithBudget(resilience.NewBudget(0.1, 10)), rpc.WithJitter()))

	return program{
		server: server, grpcServer: grpcServer, client: client, retries: retries,
		serve: func(ln net.Listener) {
			if err := server.Serve(tcp.NewListener(ln)); !errors.Is(err, http.ErrServerClosed) {
				log.Fatal(err) // let the supervisor start a fresh process
			}
		},
		serveRaw: func(ctx context.Context, rawListener net.Listener) {
			echo := func(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) }
			if err := tcp.Serve(ctx, rawListener, echo, tcp.WithMaxConnections(1000)); err != nil {
				log.Fatal(err)
			}
		},
		price: func(ctx context.Context, fetchPrice func(context.Context) (int, error)) (int, error) {
			retryable := func(err error) bool { return !errors.Is(err, errNotFound) }
			price, err := resilience.AttemptIf(ctx, policy, fetchPrice, retryable, resilience.WithName("prices.fetch"))
			return price, err
		},
		keep: func(ctx context.Context, address string, follow func(net.Conn) error) {
			dialer := tcp.NewDialer(tcp.WithJitter())
			log.Print(dialer.KeepConnected(ctx, "tcp", address, func(_ context.Context, conn net.Conn) error {
				return follow(conn)
			}))
		},
	}
}

// start runs the program's HTTP server in memory, where the default transport leads.
func start(t *testing.T, api http.HandlerFunc) program {
	ln, usual := memnet.Listen(), http.DefaultTransport
	http.DefaultTransport = &http.Transport{DialContext: ln.DialContext}
	p := paste(api)
	go p.serve(ln)
	t.Cleanup(func() {
		p.client.CloseIdleConnections()
		p.server.Close()
		http.DefaultTransport = usual
	})
	return p
}

// get returns the status, or 0 if there is no response.
func get(client *http.Client, path string) int {
	resp, err := client.Get("http://api.test" + path)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode
}

// twentyASecond is a handler with two workers, which finishes whatever it starts.
func twentyASecond() http.HandlerFunc {
	workers := make(chan struct{}, 2)
	return func(http.ResponseWriter, *http.Request) {
		workers <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		<-workers
	}
}

// load makes requests at a steady rate, and counts their statuses.
func load(client *http.Client, perSecond, seconds int) map[int]int {
	var mu sync.Mutex
	var clients sync.WaitGroup
	statuses := map[int]int{}
	for range perSecond * seconds {
		clients.Go(func() {
			status := get(client, "/api/orders")
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	clients.Wait()
	return statuses
}

func TestTheGuidesServerServesItsCapacity(t *testing.T) {
	for _, perSecond := range []int{60, 200} {
		check.InBubble(t, func(t *testing.T) {
			start(t, twentyASecond())
			seconds := check.Scale(5, 25, 250)
			statuses := load(&http.Client{Timeout: 2 * time.Second}, perSecond, seconds)
			if statuses[http.StatusOK] < 18*seconds || statuses[0] > 0 {
				t.Errorf("at %d a second for %d s: %v", perSecond, seconds, statuses)
			}
		})
	}
}

func TestTheGuidesClientKeepsAnOverloadedServerBusy(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		p := start(t, twentyASecond())
		if statuses := load(p.client, 60, 25); statuses[http.StatusOK] < 450 {
			t.Errorf("of a possible 500: %v", statuses)
		}
	})
}

func TestTheGuidesBreakerOpensForAHangAndNotForAClient(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		p := start(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/api/slow":
				time.Sleep(3 * time.Second)
			case "/api/unknown":
				w.WriteHeader(http.StatusNotImplemented)
			case "/api/hung":
				<-r.Context().Done()
			}
		})
		plain, impatient := new(http.Client), &http.Client{Timeout: 1500 * time.Millisecond}
		for client, path := range map[*http.Client]string{impatient: "/api/slow", p.client: "/api/unknown"} {
			for range 5 {
				get(client, path)
			}
			time.Sleep(5 * time.Second)
			check.Equal(t, "after "+path, []int{get(plain, "/api/"), get(p.client, "/api/slow")}, []int{200, 200})
		}

		var hung sync.WaitGroup
		hung.Go(func() { get(p.client, "/api/hung") })
		time.Sleep(30 * time.Second) // three attempts
		check.Equal(t, "after a hang", []int{get(plain, "/api/"), get(plain, "/healthz")}, []int{503, 200})
		hung.Wait()
	})
}

func TestTheGuidesGRPCClientRidesOutItsServersLimit(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		p, ln, began := paste(nil), memnet.Listen(), time.Now()
		healthpb.RegisterHealthServer(p.grpcServer, grpchealth.NewServer())
		go func() { _ = p.grpcServer.Serve(ln) }()
		defer p.grpcServer.Stop()
		conn, err := grpc.NewClient("passthrough:///api.test", p.retries, grpc.WithContextDialer(ln.Dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
		check.NoError(t, err)
		defer conn.Close()
		for range 50 {
			_, err := p.price(t.Context(), func(ctx context.Context) (int, error) {
				_, err := healthpb.NewHealthClient(conn).Check(ctx, new(healthpb.HealthCheckRequest))
				check.NoError(t, err)
				return 1, nil
			})
			check.NoError(t, err)
		}
		check.Equal(t, "was held to the limit", time.Since(began) >= 300*time.Millisecond, true)
	})
}

func TestTheGuidesDialerReachesItsTCPServer(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	p, echo := paste(nil), make([]byte, 4)
	var server sync.WaitGroup
	server.Go(func() { p.serveRaw(ctx, ln) })
	p.keep(ctx, ln.Addr().String(), func(conn net.Conn) error {
		defer stop()
		fmt.Fprint(conn, "ping")
		_, err := io.ReadFull(conn, echo)
		return err
	})
	server.Wait()
	check.Equal(t, "echo", string(echo), "ping")
}
