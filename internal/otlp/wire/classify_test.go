package wire_test

import (
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

var (
	usual  = wire.Sent{Items: 40, Divisible: true}
	strict = wire.Sent{Items: 40, Divisible: true, Strict: true}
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
	for want, answers := range map[wire.Verdict][]answer{
		wire.TooLarge: {
			{413, ""},
			{400, "http: request body too large"},
			{400, "snappy: decoded size exceeds max request body size"},
			{503, "element size too large"},
			{400, "cannot decode OpenTelemetry protocol data: too big data size exceeding -opentelemetry.maxRequestSize=67108864 bytes\n"},
			{400, "cannot read OpenTelemetry protocol data: too big decompressed data size exceeding -opentelemetry.maxRequestSize=67108864 bytes"},
			{429, mimir + "ingestion burst size limit, set to 200000, with 250000 items"},
			{500, "the incoming OTLP request has been rejected because its message size of 9 bytes is larger than the allowed limit of 8 bytes"},
			{429, "RATE_LIMITED: batch size (200000 bytes) exceeds ingestion limit (local: 50000 bytes/s, global: 0 bytes/s, burst: 65536 bytes)"},
			{429, fmt.Sprintf(tempo, 65536)},
			{429, "RATE_LIMITED ingestion rate limit (65536 bytes) exceeded while adding 200000 bytes for user a"},
			{429, fmt.Sprintf(bytes, 40000)},
			{429, "rate: Wait(n=200000) exceeds limiter's burst 65536"},
			{400, "Request body exceeds limit of 104857600 bytes."},
			{503, "rpc error: code = ResourceExhausted desc = grpc: received message larger than max (5242880 vs. 4194304)"},
			{502, "Payload Too Large"},
		},
		wire.NotNow: {
			{503, "data refused due to high memory usage"},
			{503, "sending queue is full"},
			{429, mimir + "ingestion rate limit, set to 10000 items/s with a maximum allowed burst of 200000. Configure -distributor.ingestion-burst-size"},
			{503, "the distributor exceeded the allowed total size in bytes of inflight push requests"},
			{429, mimir + "active series limit, set to 1000. 40 series were rejected from this request of a total of 40"},
			{429, fmt.Sprintf(tempo, 20000000)},
			{429, fmt.Sprintf(bytes, 4194304)},
			{429, fmt.Sprintf(loki, rate, 40, 40)},
			{429, "cannot add rows into storage in read-only mode"},
			{429, "local_rate_limited"},
			{503, "the token is too old"},
			{503, "stream 'otel' has no leader"},
			{503, "concurrent stream limit exceeded"},
			{500, "LIVE_TRACES_EXCEEDED max live traces exceeded for tenant a"},
		},
		wire.PartlyStored: {
			{400, fmt.Sprintf(loki, "entry too far behind, entry timestamp is: 7, oldest acceptable timestamp is: 8", 40, 40)},
			{429, fmt.Sprintf(loki, rate, 7, 7)},
			{400, `entry for stream '{a="b"}' has timestamp too old: 18, oldest acceptable timestamp is: 19`},
			{400, `max entry size '262144' bytes exceeded for stream '{a="body too large"}' while adding an entry with length '300000' bytes`},
			{400, `stream '{a="b"}' has structured metadata too large: '70000' bytes, limit: '65536' bytes`},
			{429, `Maximum active stream limit exceeded when trying to create stream {a="b"}`},
			{429, mimir + "active series limit, set to 1000. 1 series were rejected from this request of a total of 40"},
			{400, "per-user series limit of 150000 exceeded (err-mimir-max-series-per-user)"},
			{400, "failed pushing to ingester 1: the sample has been rejected because its timestamp is too old (err-mimir-sample-timestamp-too-old)"},
			{500, "TRACE_TOO_LARGE max size of trace (5000000) exceeded while adding 900 bytes to trace 4bf9 for tenant a"},
		},
		wire.Refused: {
			{400, "out of order sample\nout of order sample\n"},
			{400, "out of bounds\n"},
			{400, "too old sample"},
			{400, "the data is too old"},
			{400, "duplicate sample for timestamp 1798277524000; overrides not allowed: existing 1, new value 2"},
		},
		wire.BadData: {
			{400, ""},
			{422, "no"},
			{400, "client version too old"},
			{400, "out of bounds: timestamp is too far in the future"},
			{400, "cannot decode OpenTelemetry protocol data: cannot unmarshal request from 4 bytes"},
		},
		wire.Unclear: {
			{500, ""}, {408, ""}, {522, ""}, {404, ""}, {401, "no org id"}, {302, ""}, {415, ""},
			{431, "Request Header Fields Too Large"},
			{400, `unsupported path requested: "/v1/metrics"`},
			{400, "json encoding isn't supported for opentelemetry format. Use protobuf encoding"},
			{400, "<html>\r\n<head><title>400 Request Header Or Cookie Too Large</title></head>"},
			{400, "Client sent an HTTP request to an HTTPS server.\n"},
			{400, "400 Bad Request: malformed Host header"},
			{400, `unsupported compression: zstd. Only "gzip" or no compression supported`},
			{400, "read tcp 10.0.0.1:3100->10.0.0.2:51234: i/o timeout"},
			{400, "unexpected EOF\n"},
			{400, "tenant ID is too long: max 150 characters"},
		},
		wire.Accepted: {{200, "request body too large"}, {204, ""}},
	} {
		for _, a := range answers {
			check.Equal(t, fmt.Sprint(a), wire.HTTPMeaning(a.status, a.message, usual).Verdict, want)
		}
	}
}

func TestWhatBackendsSayOverGRPC(t *testing.T) {
	for _, tc := range []struct {
		code, message string
		want          wire.Meaning
	}{
		{"RESOURCE_EXHAUSTED", "RATE_LIMITED", wire.Meaning{Verdict: wire.NotNow, Throttled: true}},
		{"RESOURCE_EXHAUSTED", "grpc: received message after decompression larger than max 4194304", wire.Meaning{Verdict: wire.TooLarge, Throttled: true}},
		{"OUT_OF_RANGE", "message length exceeds the maximum allowed size", wire.Meaning{Verdict: wire.TooLarge}},
		{"UNKNOWN", "unexpected HTTP status code received from server: 413 (Request Entity Too Large)", wire.Meaning{Verdict: wire.TooLarge}},
		{"UNAVAILABLE", "upstream connect error or disconnect/reset before headers", wire.Meaning{Verdict: wire.NotNow, MaybeStored: true}},
		{"INVALID_ARGUMENT", "tenant ID is '.' or '..'", wire.Meaning{Verdict: wire.Unclear}},
		{"INVALID_ARGUMENT", "no", wire.Meaning{Verdict: wire.BadData}},
		{"INTERNAL", "Delivery error", wire.Meaning{Verdict: wire.Unclear}},
	} {
		check.Equal(t, tc.code+" "+tc.message, wire.GRPCMeaning(tc.code, tc.message, false, usual), tc.want)
	}
}

func TestStrictRetriesFourStatusesWhateverTheMessage(t *testing.T) {
	for status := 300; status < 600; status++ {
		for _, message := range []string{"", "unsupported path", "stream limit exceeded", "request too large"} {
			retryable := status == 429 || status == 502 || status == 503 || status == 504
			check.Equal(t, fmt.Sprint(status, " ", message), wire.HTTPMeaning(status, message, strict).Verdict.Retryable(), retryable)
		}
	}
}

func TestTooLargeForWhatCannotBeDivided(t *testing.T) {
	one := wire.Sent{Items: 1}
	check.Equal(t, "by the status", wire.HTTPMeaning(413, "", one).Verdict, wire.BadData)
	check.Equal(t, "by gRPC's limit", wire.GRPCMeaning("RESOURCE_EXHAUSTED", "message larger than max", false, one).Verdict, wire.BadData)
	check.Equal(t, "by words, under a retryable status", wire.HTTPMeaning(429, "request too large", one).Verdict, wire.Unclear)
}
