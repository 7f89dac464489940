package otlpgrpc

import (
	"context"
	"math"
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
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/config"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	_ "github.com/holdfast/holdfast/transport/otlp/internal/grpccompress" // for WithCompressor
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

type grpcWire struct {
	*connection
	settings *config.Settings
	// answerLimit is odd. gRPC uses the same words for a request and for an
	// answer that is too large, and only the limit that it quotes tells which.
	answerLimit int
}

func newWire(s *config.Settings) (wire.Wire, error) {
	c, err := newConnection(s)
	if err != nil {
		return nil, err
	}
	return &grpcWire{c, s, int(min(s.MaxResponseSize, math.MaxInt32)) | 1}, nil
}

// Send implements wire.Wire.
func (w *grpcWire) Send(ctx context.Context, r wire.Request) wire.Result {
	if result, oversized := w.settings.Oversized(len(r.Data)); oversized {
		return result
	}
	headers, err := w.settings.AttemptHeaders(ctx)
	if err == nil && r.Redial {
		err = w.redial(ctx)
	}
	if err != nil {
		return wire.Result{Verdict: classify.Retry, Err: err, Unsent: true}
	}
	if len(headers) > 0 {
		ctx = metadata.NewOutgoingContext(ctx, metadata.New(headers))
	}
	var reached peer.Peer
	opts := []grpc.CallOption{grpc.Peer(&reached), grpc.MaxCallRecvMsgSize(w.answerLimit)}
	if name := w.settings.Compression; name != "" {
		opts = append(opts, grpc.UseCompressor(name))
	}

	// An Empty carries any bytes as its unknown fields, and is a message that
	// the default codec and users' interceptors understand.
	var request, answer emptypb.Empty
	request.ProtoReflect().SetUnknown(r.Data)
	defer request.Reset() // an interceptor may have kept it, and r.Data is to be reused
	s := status.Convert(w.current().Invoke(ctx, w.settings.Signal.Method, &request, &answer, opts...))

	result := wire.Result{Attributes: []attribute.KeyValue{grpcstatus.Attribute(s)}}
	if s.Code() == codes.OK {
		var message string
		result.Rejected, message = encode.PartialSuccess(answer.ProtoReflect().GetUnknown())
		result.Err = headers.Remark(result.Rejected, message)
		return result
	}
	var hasHint bool
	result.Hint, hasHint = grpcstatus.RetryDelay(s)
	if result.Verdict = w.classify(s, hasHint); reached.Addr == nil {
		// Whatever its code, an error from this side, such as that of a token
		// source, is no verdict on the data.
		result.Verdict = classify.Retry
	}
	result.Err = record.Typed(grpcstatus.Name(s), headers.Redact(s.Err()))
	return result
}

func (w *grpcWire) classify(s *status.Status, hasRetryInfo bool) classify.Verdict {
	message := s.Message()
	if strings.Contains(message, strconv.Itoa(w.answerLimit)) {
		message = "" // it is about the answer's size, not the request's
	}
	return classify.GRPC(grpcstatus.Name(s), message, hasRetryInfo)
}
