package wire_test

import (
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// The messages are the backends' own, with made-up numbers and labels.
func TestWhatBackendsSay(t *testing.T) {
	const (
		mimir = "the request has been rejected because the tenant exceeded the "
		loki  = "entry with timestamp 2026-12-26 07:00:00 +0000 UTC ignored, reason: '%s',\nuser 'fake', total ignored: %d out of %d for stream: {a=\"b\"}"
		tempo = "RATE_LIMITED: ingestion rate limit (local: 15000000 bytes/s, global: 0 bytes/s, burst: %d bytes) exceeded while adding 200000 bytes for user a"
		bytes = "ingestion rate limit exceeded for user fake (limit: %d bytes/sec) while attempting to ingest '512' lines totaling '48128' bytes, reduce log volume"
		rate  = "Per stream rate limit exceeded (limit: 3MB/sec) while attempting to ingest for stream '{a=\"b\"}' totaling 120B"
	)
	type answer struct {
		status  int
		message string
	}
	for want, answers := range map[string][]answer{
		"too large": {
			{413, ""},
			{400, "http: request body too large"},
			{400, "snappy: decoded size exceeds max request body size"},
			{503, "element size too large"},
			{400, "cannot decode OpenTelemetry protocol data: too big data size exceeding -opentelemetry.maxRequestSize=67108864 bytes\n"},
			{400, "cannot read OpenTelemetry protocol data: too big decompressed data size exceeding -opentelemetry.maxRequestSize=67108864 bytes"},
			{500, "the incoming OTLP request has been rejected because its message size of 9 bytes is larger than the allowed limit of 8 bytes"},
			{429, "RATE_LIMITED: batch size (200000 bytes) exceeds ingestion limit (local: 50000 bytes/s, global: 0 bytes/s, burst: 65536 bytes)"},
			{429, "rate: Wait(n=200000) exceeds limiter's burst 65536"},
			{400, "Request body exceeds limit of 104857600 bytes."},
			{503, "rpc error: code = ResourceExhausted desc = grpc: received message larger than max (5242880 vs. 4194304)"},
			{502, "Payload Too Large"},
		},
		"no more than the status": {
			{400, "out of order sample"},
			{400, "<html><head><title>400 Request Header Or Cookie Too Large</title></head>"},
			{431, "Request Header Fields Too Large"},
			{503, "data refused due to high memory usage"},
			{503, "sending queue is full"},
			{429, mimir + "ingestion rate limit, set to 10000 items/s with a maximum allowed burst of 200000. Configure -distributor.ingestion-burst-size"},
			{503, "the distributor exceeded the allowed total size in bytes of inflight push requests"},
			{429, fmt.Sprintf(tempo, 20000000)},
			{429, fmt.Sprintf(bytes, 4194304)},
			{429, "cannot add rows into storage in read-only mode"},
			{429, "local_rate_limited"},
			{503, "the token is too old"},
			{503, "stream 'otel' has no leader"},
			{503, "concurrent stream limit exceeded"},
			{500, "LIVE_TRACES_EXCEEDED max live traces exceeded for tenant a"},
		},
		"partly stored": {
			{400, fmt.Sprintf(loki, "entry too far behind, entry timestamp is: 7, oldest acceptable timestamp is: 8", 40, 40)},
			{429, fmt.Sprintf(loki, rate, 7, 7)},
			{400, `entry for stream '{a="b"}' has timestamp too old: 18, oldest acceptable timestamp is: 19`},
			{400, `max entry size '262144' bytes exceeded for stream '{a="body too large"}' while adding an entry with length '300000' bytes`},
			{400, `stream '{a="b"}' has structured metadata too large: '70000' bytes, limit: '65536' bytes`},
			{429, `Maximum active stream limit exceeded when trying to create stream {a="b"}`},
			{429, mimir + "active series limit, set to 1000. 1 series were rejected from this request of a total of 40"},
			{400, "per-user series limit of 150000 exceeded (err-mimir-max-series-per-user)"},
			{400, "failed pushing to ingester 1: the sample has been rejected because its timestamp is too old (err-mimir-sample-timestamp-too-old)"},
		},
	} {
		for _, a := range answers {
			m, got := wire.HTTPMeaning(a.status, a.message), "no more than the status"
			if m.TooLarge {
				got = "too large"
			} else if m.PartlyStored {
				got = "partly stored"
			}
			check.Equal(t, fmt.Sprint(a), got, want)
			check.Equal(t, fmt.Sprint(a, " is final"), m.Final, want == "partly stored" && a.status != 429)
			check.Equal(t, fmt.Sprint(a, " has the status's verdict"), m.Verdict, wire.HTTPMeaning(a.status, "").Verdict)
		}
	}
}

func TestWhatBackendsSayOverGRPC(t *testing.T) {
	for _, tc := range []struct {
		code, message string
		want          []any // the verdict, and whether it is throttled, too large and maybe stored
	}{
		{"RESOURCE_EXHAUSTED", "RATE_LIMITED", []any{wire.NotNow, true, false, false}},
		{"RESOURCE_EXHAUSTED", "grpc: received message after decompression larger than max 4194304", []any{wire.NotNow, true, true, false}},
		{"UNKNOWN", "unexpected HTTP status code received from server: 413 (Request Entity Too Large)", []any{wire.Unclear, false, true, false}},
		{"UNAVAILABLE", "upstream connect error or disconnect/reset before headers", []any{wire.NotNow, false, false, true}},
		{"INVALID_ARGUMENT", "no", []any{wire.BadData, false, false, false}},
		{"INTERNAL", "Delivery error", []any{wire.Unclear, false, false, false}},
	} {
		m := wire.GRPCMeaning(tc.code, tc.message, false)
		check.Equal(t, tc.code+" "+tc.message, []any{m.Verdict, m.Throttled, m.TooLarge, m.MaybeStored}, tc.want)
	}
}

func TestStrictRetriesFourStatusesWhateverTheMessage(t *testing.T) {
	for status := 300; status < 600; status++ {
		for _, message := range []string{"", "stream limit exceeded", "request too large"} {
			retryable := status == 429 || status == 502 || status == 503 || status == 504
			check.Equal(t, fmt.Sprint(status, " ", message), wire.HTTPMeaning(status, message).Strictly().Final, !retryable)
		}
	}
}
