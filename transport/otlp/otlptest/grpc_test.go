package otlptest_test

import (
	"bytes"
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A gRPC client would give up at the deadline that it sends, and so would seldom
// see an answer that comes then. This one keeps listening.
func TestNoAnswerComesAtACallsDeadline(t *testing.T) {
	for _, reply := range []otlptest.Reply{otlptest.Hang(), otlptest.Accept().After(time.Hour)} {
		check.InBubble(t, func(t *testing.T) {
			collector, err := otlptest.Start(otlptest.InMemory())
			check.NoError(t, err)
			defer collector.Stop()
			collector.Always(reply)

			transport := &http.Transport{DialContext: collector.Dial, Protocols: new(http.Protocols)}
			transport.Protocols.SetUnencryptedHTTP2(true)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			emptyMessage := bytes.NewReader(make([]byte, 5))
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, collector.URL()+"/opentelemetry.proto.collector.trace.v1.TraceService/Export", emptyMessage)
			check.NoError(t, err)
			req.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Timeout": {"1S"}}

			resp, err := transport.RoundTrip(req)
			if err == nil {
				_ = resp.Body.Close()
			}
			check.ErrorIs(t, err, context.DeadlineExceeded)
			check.Equal(t, "the recorded deadline", collector.Requests()[0].Header.Get("Grpc-Timeout"), "1S")
		})
	}
}
