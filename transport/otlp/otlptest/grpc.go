package otlptest

import (
	"context"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	_ "github.com/holdfast/holdfast/internal/otlp/grpccompress" // to read compressed requests
)

type headerKey struct{}

// asCall prepares req for the gRPC server. It keeps the headers for serveGRPC, and
// hides the client's deadline, at which a call that is to hang would get an answer.
func asCall(req *http.Request) *http.Request {
	call := req.Clone(context.WithValue(req.Context(), headerKey{}, req.Header))
	call.Header.Del("Grpc-Timeout")
	return call
}

// serveGRPC takes every method. An Empty holds any message as unknown fields.
func (c *Collector) serveGRPC(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	var raw emptypb.Empty
	if err := stream.RecvMsg(&raw); err != nil {
		return err
	}
	method, _ := grpc.Method(ctx)
	req, answerTo, err := decode(method, ctx.Value(headerKey{}).(http.Header), raw.ProtoReflect().GetUnknown(), false)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	reply, ok := c.receive(ctx, req)
	if !ok {
		return status.Error(codes.Unavailable, "no answer")
	}
	if reply.status != 0 {
		return reply.grpcError()
	}
	answer, err := answerTo(reply).MarshalProto()
	if err != nil {
		return err
	}
	raw.ProtoReflect().SetUnknown(answer)
	return stream.SendMsg(&raw)
}

func (r Reply) grpcError() error {
	code := codes.Internal
	switch r.status {
	case http.StatusBadRequest:
		code = codes.InvalidArgument
	case http.StatusUnauthorized:
		code = codes.Unauthenticated
	case http.StatusForbidden:
		code = codes.PermissionDenied
	case http.StatusNotFound:
		code = codes.Unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		code = codes.Unavailable
	case http.StatusRequestEntityTooLarge:
		return status.Error(codes.ResourceExhausted, "message larger than max: "+r.message)
	case http.StatusTooManyRequests:
		s, err := status.New(codes.ResourceExhausted, r.message).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.retryAfter)})
		if err != nil {
			return err
		}
		return s.Err()
	}
	return status.Error(code, r.message)
}
