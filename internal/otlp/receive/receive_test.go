package receive_test

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/telemetry"
)

const maxBytes = 1 << 20

func handler(export receive.Export) http.HandlerFunc {
	r := receive.New(maxBytes)
	return func(w http.ResponseWriter, req *http.Request) {
		request, err := receive.HTTP{}.Parse(req)
		if err != nil {
			receive.HTTP{}.Reply(w, req, nil, receive.Refused(err))
			return
		}
		receive.HTTP{}.Reply(w, req, request.Signal, r.Receive(req.Context(), w, request, export))
	}
}

func discard(context.Context, *encode.Signal, encode.Payload) error { return nil }

func post(h http.Handler, contentType, encoding string, body []byte) *httptest.ResponseRecorder {
	req, w := httptest.NewRequest(http.MethodPost, "/v1/logs", bytes.NewReader(body)), httptest.NewRecorder()
	req.Header = http.Header{"Content-Type": {"application/" + contentType}, "Content-Encoding": {encoding}}
	h.ServeHTTP(w, req)
	return w
}

func recordOf(text string) []byte {
	return []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"severityText":"` + text + `"}]}]}]}`)
}

func asProtobuf(t *testing.T, text []byte) []byte {
	request, _, err := decode.FromJSON(encode.Logs, text, 1<<30)
	check.NoError(t, err)
	return request
}

// sized returns a protobuf request of exactly that size, which must be over 16 KiB.
func sized(t *testing.T, size int) []byte {
	request := asProtobuf(t, recordOf(strings.Repeat("a", size-16)))
	check.Equal(t, "size", len(request), size)
	return request
}

func streamed[W io.WriteCloser](open func(io.Writer) W) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		_, _ = w.Write(data) // a buffer cannot fail
		_ = w.Close()
		return out.Bytes()
	}
}

var gzipped = streamed(gzip.NewWriter)

var packers = []struct {
	encoding string
	pack     func([]byte) []byte
}{
	{"identity", bytes.Clone},
	{"gzip", gzipped},
	{" X-Gzip", func(b []byte) []byte { return append(gzipped(b[:len(b)-9]), gzipped(b[len(b)-9:])...) }}, // whose trailer misleads
	{"deflate", streamed(zlib.NewWriter)},
	{"zlib", streamed(zlib.NewWriter)},
	{"deflate", streamed(func(w io.Writer) *flate.Writer { z, _ := flate.NewWriter(w, 1); return z })},
	{"zstd", streamed(func(w io.Writer) *zstd.Encoder { z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)); return z })},
	{"ZSTD", func(b []byte) []byte {
		z, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		return z.EncodeAll(b, nil)
	}},
}

func TestEveryEncodingIsTakenUpToTheLimit(t *testing.T) {
	var got []byte
	h := handler(func(_ context.Context, _ *encode.Signal, p encode.Payload) error {
		got = p.Data
		return nil
	})
	random, words := rand.New(rand.NewPCG(1, 2)), new(strings.Builder)
	for words.Len() < maxBytes/2 {
		fmt.Fprint(words, "order ", random.IntN(50), " is paid ")
	}
	for _, p := range packers {
		for _, want := range [][]byte{asProtobuf(t, recordOf("small")), asProtobuf(t, recordOf(words.String())), sized(t, 32<<10), sized(t, maxBytes)} {
			if w := post(h, "x-protobuf", p.encoding, p.pack(want)); w.Code != http.StatusOK || !bytes.Equal(got, want) {
				t.Errorf("%s, %d bytes: got %d bytes, %d %s", p.encoding, len(want), len(got), w.Code, w.Body)
			}
		}
		check.Equal(t, p.encoding+", a byte too many", post(h, "x-protobuf", p.encoding, p.pack(sized(t, maxBytes+1))).Code, 413)
		whole := p.pack(sized(t, 32<<10))
		check.Equal(t, p.encoding+", cut short", post(h, "x-protobuf", p.encoding, whole[:len(whole)/2]).Code, 400)
	}
}

func TestWhatGrowsOnceReadIsHeldToTheLimitToo(t *testing.T) {
	h := handler(discard)
	for size, want := range map[int]int{maxBytes / 8: 200, maxBytes / 3: 413} {
		spoiled := bytes.ReplaceAll(asProtobuf(t, recordOf(strings.Repeat("a?", size))), []byte("a?"), []byte("a\xff"))
		check.Equal(t, "invalid text", post(h, "x-protobuf", "", spoiled).Code, want)
	}
	for buckets, want := range map[int]int{maxBytes / 10: 200, maxBytes / 7: 413} {
		text := `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"histogram":{"dataPoints":[{"bucketCounts":[0` + strings.Repeat(",0", buckets) + `]}]}}]}]}]}`
		req, w := httptest.NewRequest(http.MethodPost, "/v1/metrics", strings.NewReader(text)), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/json")
		h(w, req)
		check.Equal(t, "numbers of one digit", w.Code, want)
	}
}

func TestLargeRequestsTakeTurnsAndDelayNoSmallOne(t *testing.T) {
	bomb := gzipped(sized(t, maxBytes))
	check.InBubble(t, func(t *testing.T) {
		var held atomic.Int64
		proceed := make(chan struct{})
		h := handler(func(_ context.Context, _ *encode.Signal, p encode.Payload) error {
			if len(p.Data) == maxBytes {
				held.Add(1)
				<-proceed
			}
			return nil
		})
		codes := make(chan int, 16)
		for range 16 {
			go func() { codes <- post(h, "x-protobuf", "gzip", bomb).Code }()
		}
		start := time.Now()
		check.Equal(t, "a small request", post(h, "json", "", recordOf("small")).Code, 200)
		check.Equal(t, "its wait", time.Since(start), 0)
		for turn := range int64(8) {
			synctest.Wait()
			check.Equal(t, "requests unpacked", held.Load(), turn+1)
			proceed <- struct{}{}
			check.Equal(t, "status", <-codes, 200)
		}
		for range 7 {
			check.Equal(t, "status after too long a wait", <-codes, 503)
		}
		close(proceed)
		check.Equal(t, "status", <-codes, 200)
	})
}

// countingBody tells how much of all uploads the server has read.
type countingBody struct {
	io.ReadCloser
	read *atomic.Int64
}

func (b countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Add(int64(n))
	return n, err
}

func TestStalledUploadsBlockNobodyAndGiveUpTheirMemory(t *testing.T) {
	for _, sent := range []int{1, 2*maxBytes/16 - 1} { // the second fills the memory for uploads
		var read atomic.Int64
		h := handler(discard)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			counted := req.WithContext(req.Context())
			counted.Body = countingBody{req.Body, &read}
			h(w, counted)
		}))
		answers := make(chan int, 16)
		var conns []net.Conn
		var readers sync.WaitGroup
		for range 16 {
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			check.NoError(t, err)
			conns = append(conns, conn)
			fmt.Fprintf(conn, "POST /v1/logs HTTP/1.1\r\nHost: relay\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%*s", maxBytes, sent, "")
			readers.Go(func() {
				if resp, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
					answers <- resp.StatusCode
					resp.Body.Close()
				}
			})
		}
		check.Eventually(t, "the uploads to stall", func() bool { return read.Load() == int64(16*sent) })
		check.Equal(t, "another sender's status", post(h, "x-protobuf", "", sized(t, maxBytes/4)).Code, 200)
		if sent > 1 {
			check.Equal(t, "a stalled sender's status", <-answers, 503)
		}
		for _, conn := range conns {
			conn.Close()
		}
		readers.Wait()
		server.Close()
		check.Equal(t, "the largest request, afterwards", post(h, "x-protobuf", "", sized(t, maxBytes)).Code, 200)
	}
}

func TestEachProblemIsReportedAtOnceAndThenSummed(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		var tally receive.Refusals
		add := func(problem string) int {
			return tally.Add(receive.Response{Problem: problem, Message: "why"}, time.Now())
		}
		check.Equal(t, "reports", []int{add(""), add("a"), add("a"), add("b"), add("a")}, []int{0, 1, 0, 1, 0})
		check.Equal(t, "state", tally.Status().State, telemetry.StateFailing)
		time.Sleep(30 * time.Second)
		check.Equal(t, "state, later", tally.Status().State, telemetry.StateHealthy)
		check.Equal(t, "text, later", tally.Status().LastError, "4 refused in all; the latest: why")
		check.Equal(t, "report, later", add("a"), 3)
	})
}

func TestMistakesInJSONAreNamed(t *testing.T) {
	var exported int
	h := handler(func(_ context.Context, _ *encode.Signal, p encode.Payload) error {
		exported += p.Items
		return nil
	})
	good := string(recordOf("a"))
	record := func(fields string) string {
		return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{` + fields + `}]}]}]}`
	}
	for _, tc := range []struct {
		body          string
		status, items int
		says          string
	}{
		{good + good, 400, 0, "several JSON documents"},
		{good + "\r\n" + good + "\r\n", 400, 0, "several JSON documents"},
		{good + ",\n" + good, 400, 0, "several JSON documents"},
		{"\uFEFF" + good + "\n\uFEFF" + good, 400, 0, "several JSON documents"},
		{good + "}", 400, 0, "after top-level value"},
		{`{"resourceLogs":[{}{}]}`, 400, 0, "after array element"},
		{string(recordOf("caf\xe9")), 400, 0, "not UTF-8 at byte 66"},
		{"\xff\xfe{\x00}\x00", 400, 0, "UTF-16"},
		{"{\x00}\x00", 400, 0, "UTF-16"},
		{"\x00{\x00}", 400, 0, "UTF-16"},
		{string(gzipped([]byte(good))), 400, 0, "Content-Encoding"},
		{record(`"body":{"stringvalue":"a"}`), 200, 1, `stringvalue\" is ignored, which leaves no value, in resourceLogs.scopeLogs.logRecords.body`},
		{record(`"body":{"value":{"stringValue":"a"}}`), 200, 1, `\"value\"`},
		{record(`"body":{"arrayValue":{"value":[]}}`), 200, 1, `body.arrayValue`},
		{record(`"attributes":[{"key":"k","stringValue":"a"}]`), 200, 1, `\"stringValue\"`},
		{record(`"body":{"\u001b[2J` + strings.Repeat("k", 5000) + `":1}`), 200, 1, `\\x1b[2Jkkk`},
		{`{"resourceLogs":[{"scopeLogs":[{"records":[{}]}]}]}`, 200, 0, `\"records\"`},
		{record(`"later":1,"body":{"stringValue":"a","later":1},"attributes":[{"key":"k","value":{"later":null}}]`), 200, 1, "{}"},
	} {
		exported = 0
		w := post(h, "json", "", []byte(tc.body))
		if w.Code != tc.status || exported != tc.items || !strings.Contains(w.Body.String(), tc.says) || w.Body.Len() > 300 {
			t.Errorf("%.100q: got %d, %d items, %.400s", tc.body, w.Code, exported, w.Body)
		}
	}
}
