package rpc_test

import (
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/rpc"
)

func ExampleUnaryRetry() {
	target, creds := "127.0.0.1:50051", insecure.NewCredentials()

	policy := resilience.Tries(5).Base(100 * time.Millisecond).Cap(2 * time.Second)
	retry := rpc.UnaryRetry(policy, rpc.WithBreaker(resilience.NewBreaker(10, 5*time.Second)))
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(creds), grpc.WithChainUnaryInterceptor(retry))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}

func ExampleWithCodes() {
	policy := resilience.Tries(5)

	retry := rpc.UnaryRetry(policy, rpc.WithCodes(codes.Unavailable, codes.Aborted))

	_ = grpc.WithChainUnaryInterceptor(retry)
}

func ExampleUnaryShed() {
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(rpc.UnaryShed(resilience.NewBulkhead(8))))
	defer server.Stop()
}
