package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// A sink reads requests on loopback and throws them away, so that the
// exporter's cost is what is measured. It runs in this process, and its own
// time and allocations are in every candidate's figures.
type sink struct {
	addr            string
	requests, bytes atomic.Int64
}

func httpSink(b *testing.B) *sink {
	s := new(sink)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		buf := buffers.Get().(*[256 << 10]byte)
		defer buffers.Put(buf)
		n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, buf[:])
		s.count(int(n))
	}))
	b.Cleanup(server.Close)
	s.addr = server.Listener.Addr().String()
	return s
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func grpcSink(b *testing.B) *sink {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	s := &sink{addr: ln.Addr().String()}
	server := grpc.NewServer(grpc.ForceServerCodecV2(s), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(nil); err != nil {
			return err
		}
		return stream.SendMsg(s)
	}))
	go func() { _ = server.Serve(ln) }() // until Stop
	b.Cleanup(server.Stop)
	return s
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

// measure times export, which must make one request to s each time.
func (s *sink) measure(b *testing.B, export func() error) {
	must(b, export()) // connect
	for b.Loop() {
		must(b, export())
	}
	if got := s.requests.Load(); got != int64(b.N+1) {
		b.Fatalf("%d exports made %d requests", b.N+1, got)
	}
	b.ReportMetric(float64(s.bytes.Load())/float64(b.N+1), "wire-B")
}
