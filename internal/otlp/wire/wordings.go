package wire

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A wording is a way in which a backend or a proxy says what its status does not.
type wording struct {
	// pattern is a regular expression for the message in lower case.
	pattern string
	means   Verdict
	// onlyIf, if not nil, must agree too.
	onlyIf func(match) bool
}

// A match is a message that fits a wording's pattern.
type match struct {
	// status is what the answer would mean without the message.
	status Meaning
	// numbers are the pattern's groups.
	numbers [2]int64
	items   int64 // in the request
}

func badData(m match) bool { return m.status.Verdict == BadData }
func refusal(m match) bool { return badData(m) || m.status.Throttled }

// overLimit is for a limit, followed by the request's size.
func overLimit(m match) bool { return m.numbers[1] > m.numbers[0] }

// allSeries and allItems are for a number refused, followed by a total.
func allSeries(m match) bool { return m.status.Throttled && m.numbers[0] == m.numbers[1] }
func allItems(m match) bool  { return m.status.Throttled && m.numbers[0] == m.items }

// grpcLimit is how grpc-go says that a message is over a limit on size.
const grpcLimit = "larger than max"

// wordings is all that holdfast knows of particular backends. The first that
// fits decides. Loki and Mimir quote labels, which may hold any words, so theirs
// come before the general ones.
//
// Each comment names the file that a wording was read in: the Collector v0.167,
// grpc-go v1.85, Go 1.26, Prometheus v0.316, VictoriaMetrics v1.151,
// VictoriaLogs v1.52, Tempo 2.3 to 2.10, nginx 1.31, and the main branches of
// Mimir, Loki, Vector and Envoy. Jaeger and Tempo use the Collector's receiver.
var wordings = []wording{
	// Slow down. A plain 429, 503 or RESOURCE_EXHAUSTED needs no words. These two
	// look like a request that was partly stored, but for their numbers.
	{`total ignored: (\d+) out of (\d+)`, NotNow, allItems},                                 // Loki pkg/ingester/stream.go
	{`(\d+) series were rejected from this request of a total of (\d+)`, NotNow, allSeries}, // Mimir pkg/distributor/errors.go

	// This limit passes, and Tempo merges the spans of a trace that it gets twice.
	{`live_traces_exceeded`, NotNow, nil}, // Tempo modules/ingester/instance.go

	// Partly stored, under 400 or 429. That includes these backends' "too old".
	{`total ignored: \d+|entry too far behind|entry out of order`, PartlyStored, refusal},                               // Loki pkg/ingester/stream.go
	{`stream limit exceeded|per stream rate limit`, PartlyStored, refusal},                                              // Loki pkg/validation/validate.go
	{`entry for stream '|max entry size '|stream '.*' has `, PartlyStored, refusal},                                     // Loki pkg/validation/validate.go
	{`series were rejected|series limit of \d+ exceeded|err-mimir-max-series`, PartlyStored, refusal},                   // Mimir pkg/distributor/errors.go, pkg/ingester/errors.go
	{`the sample has been rejected|received a (sample|series)|err-mimir-(sample|label|too-far)`, PartlyStored, badData}, // Mimir pkg/ingester/errors.go, pkg/distributor/validate.go
	{`trace_too_large`, PartlyStored, nil},                                                                              // Tempo modules/ingester/instance.go

	// Too old or out of order, with nothing stored.
	{`out.of.order|^too old|(timestamp|sample|point|entry|entries|record|span|data)s?\b.{0,30}too old|too far (behind|in the past)|duplicate sample|(?m:^out of bounds$)`, Refused, badData}, // Prometheus storage/interface.go, storage/errors.go

	// Too large.
	{`(body|entity|payload|content|message|request|batch|size)( is| was)? too (large|big)`, TooLarge, nil}, // net/http MaxBytesError; Collector memory_queue.go; Loki pkg/loghttp/push; nginx ngx_http_special_response.c; Envoy's connection manager
	{grpcLimit, TooLarge, nil},                                             // grpc-go rpc_util.go
	{`exceeds max request body`, TooLarge, nil},                            // Collector config/confighttp/compression.go
	{`too big (decompressed )?data size`, TooLarge, nil},                   // VictoriaMetrics and VictoriaLogs lib/protoparser/protoparserutil
	{`body exceeds limit|exceeds the maximum allowed size`, TooLarge, nil}, // Vector src/sources/util
	{`is larger than the allowed limit|burst size limit`, TooLarge, nil},   // Mimir pkg/distributor/push.go, errors.go
	{`exceeds [^.]*burst`, TooLarge, nil},                                  // Tempo modules/distributor/distributor.go; golang.org/x/time/rate
	// Rate limiters that use the same words for a request that can never fit.
	{`(?:burst: |limit \((?:local: )?)(\d+) bytes(?:, global: \d+ bytes)?\) exceeded while adding (\d+) bytes`, TooLarge, overLimit}, // Tempo modules/distributor/distributor.go
	{`limit: (\d+) bytes/sec\) while attempting to ingest '\d+' lines totaling '(\d+)'`, TooLarge, overLimit},                        // Loki pkg/validation/validate.go

	// A 400 that is not about the data.
	{`<html|^400 bad request|to an https server`, Unclear, badData},                               // nginx ngx_http_special_response.c; net/http server.go
	{`unsupported path|json encoding isn't supported`, Unclear, badData},                          // VictoriaMetrics lib/httpserver; VictoriaLogs app/vlinsert
	{`are disabled with|cannot parse common params`, Unclear, badData},                            // VictoriaLogs app/vlinsert
	{`unsupported (content|compression)|content type: .* not supported`, Unclear, badData},        // Collector confighttp; Prometheus storage/remote/codec.go; Loki pkg/loghttp/push
	{`tenant id |no org id`, Unclear, badData},                                                    // Loki and Tempo, from dskit/tenant
	{`i/o timeout|connection reset|unexpected eof|failed reading request body`, Unclear, badData}, // an upload that broke off, at any Go backend or at Vector
}

// lostAnswer is how a proxy says that it passed a request on and got no answer:
// Envoy in source/common/router/router.cc, and grpc-go for a proxy's 502 or 504.
const lostAnswer = `reset before headers|upstream request timeout|received from server: 50[24]`

// The patterns are compiled at the first failure, so that a program whose backend
// is healthy does not pay for them.
var (
	lostAnswerPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(lostAnswer) })
	patterns          = sync.OnceValue(func() (compiled []*regexp.Regexp) {
		for _, w := range wordings {
			compiled = append(compiled, regexp.MustCompile(w.pattern))
		}
		return compiled
	})
)

// maxMessageBytes bounds the work on a long answer.
const maxMessageBytes = 16 << 10

// read returns what message says. If it says nothing known, the verdict is the status's.
func read(message string, status Meaning, items int) Meaning {
	message = strings.ToLower(strings.TrimSpace(message[:min(len(message), maxMessageBytes)]))
	m := Meaning{Verdict: status.Verdict, MaybeStored: lostAnswerPattern().MatchString(message)}
	for i, pattern := range patterns() {
		groups := pattern.FindStringSubmatch(message)
		if groups == nil {
			continue
		}
		found := match{status: status, items: int64(items)}
		if len(groups) > 2 {
			// Out of range gives the largest number, and a group of words gives 0.
			found.numbers[0], _ = strconv.ParseInt(groups[1], 10, 64)
			found.numbers[1], _ = strconv.ParseInt(groups[2], 10, 64)
		}
		if w := wordings[i]; w.onlyIf == nil || w.onlyIf(found) {
			m.Verdict = w.means
			break
		}
	}
	return m
}

func exceedsGRPCLimit(message string) bool { return strings.Contains(message, grpcLimit) }
