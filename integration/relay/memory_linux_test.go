package relay_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/check"
)

// recordOf returns a request of logs whose one record has those bytes as its body.
func recordOf(content []byte) []byte {
	for _, number := range []protowire.Number{7, 5, 2, 2, 1} {
		content = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	return content
}

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, err := w.Write(data)
	check.NoError(t, err)
	check.NoError(t, w.Close())
	return out.Bytes()
}

func peakMiB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	check.NoError(t, err)
	return kib >> 10
}

func TestMemoryStaysUnderTheLimitWhateverArrives(t *testing.T) {
	noise := make([]byte, 31<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	const protobuf, json = "application/x-protobuf", "application/json"
	kinds := []struct {
		contentType, encoding string
		body                  []byte
	}{
		{protobuf, "gzip", gzipped(t, recordOf(make([]byte, 60<<20)))},
		{protobuf, "gzip", gzipped(t, recordOf(make([]byte, 31<<20)))},
		{protobuf, "", recordOf(noise)},
		{json, "gzip", gzipped(t, []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"severityText":"`+strings.Repeat("a", 31<<20)+`"}]}]}]}`))},
	}
	// The backend only counts, since decoding so much is slow under the race detector.
	var up atomic.Bool
	var taken, arrived atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if n, _ := io.Copy(io.Discard, req.Body); !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if n > int64(len(noise)) {
			arrived.Add(1)
		}
	}))
	defer backend.Close()
	r := startRelay(t, backend.URL, t.TempDir())

	for i, kind := range kinds {
		if i == 2 { // from here on, a backlog leaves while more arrives
			up.Store(true)
		}
		var senders sync.WaitGroup
		for range 16 {
			senders.Go(func() {
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.http+"/v1/logs", bytes.NewReader(kind.body))
				req.Header = http.Header{"Content-Type": {kind.contentType}, "Content-Encoding": {kind.encoding}}
				// A refusal in the middle of an upload may show as a broken connection.
				if resp, err := http.DefaultClient.Do(req); err == nil {
					if resp.Body.Close(); resp.StatusCode == http.StatusOK {
						taken.Add(1)
					}
				}
			})
		}
		senders.Wait()
	}
	check.Eventually(t, "what was acknowledged", func() bool { return arrived.Load() >= taken.Load() })
	peak := peakMiB(t, r.cmd.Process.Pid)
	if t.Logf("%d requests taken, with a peak of %d MiB", taken.Load(), peak); peak >= 512 || taken.Load() == 0 {
		t.Error("want some taken, in under 512 MiB")
	}
	r.stop(t)
}

func TestMemoryStaysUnderTheLimitTowardABackendThatTakesJSON(t *testing.T) {
	nested := func(content []byte, numbers ...protowire.Number) []byte {
		for _, number := range numbers {
			content = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
		}
		return content
	}
	var arrived atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if n, err := io.Copy(io.Discard, req.Body); err == nil && n > 40<<20 {
			arrived.Add(1)
		}
	}))
	defer backend.Close()
	env := []string{"OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_TIMEOUT=0"}
	r := startRelayWith(t, env, backend.URL, t.TempDir(), "--memory-mib=128")
	for path, request := range map[string][]byte{
		"/v1/traces": nested(bytes.Repeat(nested(nil, 2), 3_900_000), 2, 1), // empty spans
		"/v1/logs":   nested(bytes.Repeat([]byte{1}, 7<<20), 1, 5, 2, 2, 1), // six times as long in JSON
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.http+path, bytes.NewReader(gzipped(t, request)))
		req.Header = http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"gzip"}}
		resp, err := http.DefaultClient.Do(req)
		check.NoError(t, err)
		resp.Body.Close()
		check.Equal(t, "status", resp.StatusCode, http.StatusOK)
	}
	check.Eventually(t, "both requests", func() bool { return arrived.Load() == 2 })
	peak := peakMiB(t, r.cmd.Process.Pid)
	if t.Logf("a peak of %d MiB", peak); peak >= 128 {
		t.Error("want under 128 MiB")
	}
	r.stop(t)
}
