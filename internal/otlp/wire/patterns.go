package wire

import (
	"regexp"
	"strings"
	"sync"
)

// Patterns are what backends say that no experiment could find out: that part of a
// request was stored, or that a limit is on size. They are regular expressions for a
// message in lower case. Tests empty the table, to show that delivery does not depend on it.
//
// Each comment names the file that the words were read in: the Collector v0.167, grpc-go
// v1.85, Go 1.26, VictoriaMetrics v1.151, Tempo 2.3 to 2.10, nginx 1.31, and the main
// branches of Mimir, Loki, Vector and Envoy.
var Patterns = PatternTable{
	partlyStored: anyOf(
		`total ignored: \d+|entry too far behind|entry out of order`,                                       // Loki pkg/ingester/stream.go
		`stream limit exceeded|per stream rate limit|entry for stream '|max entry size '|stream '.*' has `, // Loki pkg/validation/validate.go
		`series were rejected|series limit of \d+ exceeded|err-mimir-(max-series|sample|label|too-far)`,    // Mimir pkg/distributor/errors.go, pkg/ingester/errors.go
		`the sample has been rejected|received a (sample|series)`,                                          // Mimir pkg/ingester/errors.go, pkg/distributor/validate.go
	),
	tooLarge: anyOf(
		`(body|entity|payload|content|message|request|batch|size)( is| was)? too (large|big)`, // net/http; the Collector's memory_queue.go; Loki pkg/loghttp/push; nginx; Envoy
		`larger than (max|the allowed limit)`,                                                 // grpc-go rpc_util.go; Mimir pkg/distributor/push.go
		`too big (decompressed )?data size`,                                                   // VictoriaMetrics lib/protoparser/protoparserutil
		`exceeds (max request body|limit of \d+ bytes|the maximum allowed size|[^.]*burst)`,   // the Collector's confighttp; Vector src/sources/util; Tempo modules/distributor
	),
	// A proxy passed the request on, and got no response.
	maybeStored: anyOf(`reset before headers|upstream request timeout|received from server: 50[24]`), // Envoy source/common/router/router.cc; grpc-go
}

// A PatternTable has a test for each thing that a message can say. The zero value is empty.
type PatternTable struct{ partlyStored, tooLarge, maybeStored pattern }

// A pattern is compiled at the first failure, so that a program whose backend is healthy
// does not pay for it.
type pattern func() *regexp.Regexp

func anyOf(expressions ...string) pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(expressions, "|")) })
}

func (p pattern) matches(message string) bool { return p != nil && p().MatchString(message) }

// maxMessageBytes bounds the work on a long response.
const maxMessageBytes = 16 << 10

// refine adds to m, which is what the status alone means, what the message says.
func (m Meaning) refine(message string) Meaning {
	message = strings.ToLower(message[:min(len(message), maxMessageBytes)])
	// Loki and Mimir quote labels, which may hold any words, so theirs come first.
	m.PartlyStored = (m.Verdict == BadData || m.Throttled) && Patterns.partlyStored.matches(message)
	m.TooLarge = !m.PartlyStored && (m.TooLarge || Patterns.tooLarge.matches(message))
	m.MaybeStored = m.MaybeStored || m.PartlyStored || Patterns.maybeStored.matches(message)
	m.Final = m.PartlyStored && !m.Throttled
	return m
}
