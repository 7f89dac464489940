package main

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// The sink's protocols.
const (
	overHTTP = "http"
	overGRPC = "grpc"
)

// A sink reads requests on loopback, counts them and throws them away.
type sink struct {
	addrs           sync.Map // by protocol
	requests, bytes atomic.Int64
}

// Listen replies with the sink's address for a protocol.
func (r *Remote) Listen(protocol string, addr *string) error {
	if known, ok := r.sink.addrs.Load(protocol); ok {
		*addr = known.(string)
		return nil
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	*addr = ln.Addr().String()
	r.sink.addrs.Store(protocol, *addr)
	serve := (&http.Server{Handler: &r.sink}).Serve
	if protocol == overGRPC {
		serve = grpc.NewServer(grpc.ForceServerCodecV2(&r.sink), grpc.UnknownServiceHandler(r.sink.serveGRPC)).Serve
	}
	go func() { _ = serve(ln) }() // a failure shows in the exporter
	return nil
}

// Received is what the sink has counted.
type Received struct{ Requests, Bytes int64 }

// Received replies with the counts since it was last called.
func (r *Remote) Received(_ struct{}, counts *Received) error { //nolint:unparam // net/rpc needs the error
	*counts = Received{r.sink.requests.Swap(0), r.sink.bytes.Swap(0)}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (s *sink) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	buf := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buf)
	n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, buf[:])
	s.count(int(n))
}

func (s *sink) serveGRPC(_ any, stream grpc.ServerStream) error {
	if err := stream.RecvMsg(nil); err != nil {
		return err
	}
	return stream.SendMsg(s)
}

// The sink is its own gRPC codec.

func (*sink) Name() string                         { return "proto" }
func (*sink) Marshal(any) (mem.BufferSlice, error) { return nil, nil }
func (s *sink) Unmarshal(data mem.BufferSlice, _ any) error {
	s.count(data.Len())
	return nil
}

func (s *sink) count(bytes int) {
	s.bytes.Add(int64(bytes))
	s.requests.Add(1)
}

func sinkAddr(b *testing.B, protocol string) string { return callRemote[string](b, "Listen", protocol) }

// measureRequests measures send, which must have made one request to the sink
// each time that it returns.
func measureRequests(b *testing.B, send func() error) {
	for range 3 { // to connect, and to fill the pools
		must(b, send())
	}
	callRemote[Received](b, "Received", struct{}{})
	measure(b, func() {
		for b.Loop() {
			must(b, send())
		}
	})
	got := callRemote[Received](b, "Received", struct{}{})
	if got.Requests != int64(b.N) {
		b.Fatalf("%d exports made %d requests", b.N, got.Requests)
	}
	b.ReportMetric(float64(got.Bytes)/float64(b.N), "wire-B")
}
