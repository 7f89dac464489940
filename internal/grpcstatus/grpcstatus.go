// Package grpcstatus reads what retrying needs from a gRPC status.
package grpcstatus

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
)

// RetryDelay returns the wait that s asks for, and whether it carries
// RetryInfo at all.
func RetryDelay(s *status.Status) (time.Duration, bool) {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return max(info.GetRetryDelay().AsDuration(), 0), true
		}
	}
	return 0, false
}

// Name returns the code of s as the gRPC specification spells it, such as
// "RESOURCE_EXHAUSTED". Codes outside the specification are "UNKNOWN".
func Name(s *status.Status) string {
	if name, ok := code.Code_name[int32(s.Code())]; ok {
		return name
	}
	return code.Code_UNKNOWN.String()
}

// Attribute returns the code of s as a span attribute.
func Attribute(s *status.Status) attribute.KeyValue {
	return semconv.RPCStatusCodeKey.String(Name(s))
}
