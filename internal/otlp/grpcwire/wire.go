package grpcwire

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/holdfast/holdfast/internal/grpcstatus"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	_ "github.com/holdfast/holdfast/internal/otlp/grpccompress" // for Config.Compression
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

type grpcWire struct {
	*connection
	cfg wire.Config
	// responseLimit is odd. gRPC uses the same words for a request and for a
	// response that is too large, and only the limit that it quotes tells which.
	responseLimit int
}

// Send implements wire.Wire.
func (w *grpcWire) Send(ctx context.Context, r wire.Request) wire.Result {
	if result, oversized := w.cfg.Oversized(r, len(r.Data)); oversized {
		return result
	}
	headers, err := w.cfg.AttemptHeaders(ctx, true)
	if err == nil && r.Redial {
		err = w.redial(ctx)
	}
	if err != nil {
		return wire.Unsent(err)
	}
	if len(headers) > 0 {
		md := metadata.New(headers)
		md.Delete("host") // the connection sends it as the authority
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	var reached peer.Peer
	var trailer metadata.MD
	opts := []grpc.CallOption{grpc.Peer(&reached), grpc.Trailer(&trailer), grpc.MaxCallRecvMsgSize(w.responseLimit)}
	if name := w.cfg.Compression; name != "" {
		opts = append(opts, grpc.UseCompressor(name))
	}

	// An Empty carries any bytes as its unknown fields, and is a message that
	// the default codec and users' interceptors understand.
	var request, response emptypb.Empty
	request.ProtoReflect().SetUnknown(r.Data)
	defer request.Reset() // an interceptor may have kept it, and r.Data is to be reused
	s := status.Convert(w.current().Invoke(ctx, w.cfg.Signal.Method, &request, &response, opts...))

	attributes := []attribute.KeyValue{grpcstatus.Attribute(s)}
	result := wire.Result{Attributes: attributes}
	if s.Code() == codes.OK {
		var message string
		result.Rejected, message = decode.PartialSuccess(response.ProtoReflect().GetUnknown())
		result.Err = headers.Remark(result.Rejected, message)
		return result
	}
	err = record.Typed(grpcstatus.Name(s), headers.Redact(s.Err()))
	hint, hasHint := grpcstatus.RetryDelay(s)
	switch {
	case reached.Addr == nil:
		// Whatever its code, an error from this side, such as that of a token
		// source, says nothing of the data.
		result = wire.NoAnswer(err, false)
	case s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), strconv.Itoa(w.responseLimit)):
		// The response was too large to read, which the specification makes final.
		result = wire.Result{Meaning: wire.Meaning{Verdict: wire.BadData, MaybeStored: true, PartlyStored: true, Final: true}, Err: err}
	case len(trailer) == 0 && brokeOff(s):
		result = wire.NoAnswer(err, true)
	default:
		result = wire.Result{Meaning: wire.GRPCMeaning(grpcstatus.Name(s), s.Message(), hasHint), Err: err, Hint: hint}
	}
	result.Attributes = attributes
	return result
}

// brokeOff reports whether s is what grpc-go's client says when a call ends
// without the server's status: its time ran out, it was canceled, or its stream
// or its connection was closed.
func brokeOff(s *status.Status) bool {
	return s.Code() == codes.DeadlineExceeded || s.Code() == codes.Canceled || brokenStream.MatchString(s.Message())
}

var brokenStream = regexp.MustCompile(`^(stream terminated by RST_STREAM|server closed the stream|error reading from server|closing transport|transport is closing|connection error|keepalive ping failed)`)
