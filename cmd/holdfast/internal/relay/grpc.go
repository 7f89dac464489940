package relay

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
)

const grpcType = "application/grpc"

// grpcProtocol is OTLP/gRPC over net/http. grpc-go's server reads and unpacks a whole
// message before a handler sees it, so no limit on memory could cover that. A unary
// call is only a message with a prefix, and a status in the trailers.
type grpcProtocol struct{ encodings []string }

func isGRPC(req *http.Request) bool {
	contentType, _, _ := strings.Cut(strings.ToLower(req.Header.Get("Content-Type")), ";")
	return req.ProtoMajor == 2 && req.Method == http.MethodPost && (contentType == grpcType || contentType == grpcType+"+proto")
}

// Parse reads the method, and the prefix of the message.
func (grpcProtocol) Parse(req *http.Request) (receive.Request, error) {
	r := receive.Request{Body: req.Body}
	for _, signal := range encode.Signals {
		if req.URL.Path == signal.Method {
			r.Signal = signal
		}
	}
	if r.Signal == nil {
		return r, receive.Refuse(http.StatusNotFound, "not_found", "want the Export method of OTLP's traces, metrics or logs")
	}
	var prefix [5]byte // whether it is compressed, and its size
	if _, err := io.ReadFull(req.Body, prefix[:]); errors.Is(err, io.EOF) {
		return r, receive.Malformed("the call has no message")
	} else if err != nil {
		return r, receive.Interrupted(err)
	}
	r.Size = int64(binary.BigEndian.Uint32(prefix[1:]))
	if prefix[0] != 0 {
		r.Encoding = req.Header.Get("Grpc-Encoding")
	}
	return r, nil
}

// Reply writes the response. A refusal needs no signal.
func (g grpcProtocol) Reply(w http.ResponseWriter, _ *http.Request, signal *encode.Signal, a receive.Response) {
	header := w.Header()
	header.Set("Content-Type", grpcType)
	header.Set("Grpc-Accept-Encoding", strings.Join(g.encodings, ","))
	// net/http would add these, which gRPC does not have.
	header["Content-Length"], header["Date"] = nil, nil
	if a.Status != 0 {
		setStatus(header, a) // with no message, the headers are the trailers
		return
	}
	header.Set(http.TrailerPrefix+"Grpc-Status", "0")
	message := signal.Success(false, a.Rejected, a.Message)
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	_, _ = w.Write(append(prefix, message...)) // a failure means that the sender has left
}

func setStatus(header http.Header, a receive.Response) {
	s := status.New(grpcCode(a.Status), a.Message)
	header.Set("Grpc-Status", strconv.Itoa(int(s.Code())))
	header.Set("Grpc-Message", strings.ReplaceAll(url.PathEscape(a.Message), "%20", " "))
	if a.RetryAfter == 0 {
		return
	}
	// Should this fail, the sender still tries again, after a wait of its own.
	if s, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(a.RetryAfter)}); err == nil {
		if details, err := proto.Marshal(s.Proto()); err == nil {
			header.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
		}
	}
}

func grpcCode(httpStatus int) codes.Code {
	switch httpStatus {
	case http.StatusBadRequest:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound, http.StatusUnsupportedMediaType:
		return codes.Unimplemented
	case http.StatusRequestEntityTooLarge:
		return codes.ResourceExhausted // which without RetryInfo is final
	}
	// Also for 429, since not every client reads the RetryInfo that would make
	// RESOURCE_EXHAUSTED retryable.
	return codes.Unavailable
}
