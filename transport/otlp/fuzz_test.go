package otlp_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// Whatever a variable holds, the exporter starts and makes a valid request.
func FuzzVariables(f *testing.F) {
	names := []string{"ENDPOINT", "TRACES_ENDPOINT", "HEADERS", "TIMEOUT", "COMPRESSION", "PROTOCOL", "INSECURE", "HOLDFAST_SPOOL_BYTES", "HOLDFAST_STRICT_RETRIES"}
	for i, value := range []string{"http://[::1]:4318/a%2Fb?x", "h:1/p", "a=b%20c,d", "9999999", "gzip", "http/json", "TRUE", "1.5 GiB", "On"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		if strings.ContainsRune(value, 0) {
			t.Skip("no variable can hold that")
		}
		if name := names[int(which)%len(names)]; strings.HasPrefix(name, "HOLDFAST_") {
			t.Setenv(name, value)
		} else {
			env{name: value}.set(t)
		}
		exp := openAt(t, "", through(func(req *http.Request) (*http.Response, error) {
			for name, values := range req.Header {
				if strings.ContainsAny(name+values[0], "\r\n\x00") {
					t.Errorf("header %q: %q", name, values)
				}
			}
			return answer(http.StatusOK, nil, nil), nil
		}))
		deliver(t, exp)
	})
}

// Whatever the answer, the counts add up and its text is fit to show.
func FuzzResponses(f *testing.F) {
	f.Add(uint16(200), false, []byte("\n\x06\b\x02\x12\x02no"))
	f.Add(uint16(200), true, []byte(`{"partialSuccess":{"rejectedSpans":"99999999999999999999","errorMessage":"\u001b"}}`))
	f.Add(uint16(400), false, []byte("\b\x03\x12\x03bad"))
	f.Add(uint16(503), true, []byte(`{"message":"busy"}`))
	f.Fuzz(func(t *testing.T, status uint16, json bool, body []byte) {
		header := http.Header{"Content-Type": {"application/x-protobuf"}}
		if json {
			header.Set("Content-Type", "application/json")
		}
		exp := openAt(t, "", otlp.WithRetry(otlp.RetryConfig{}), otlp.WithoutSplitting(), through(func(*http.Request) (*http.Response, error) {
			return answer(int(status), header, body), nil
		}))
		err := exp.send(t.Context(), upTo(0, 5), "")
		stats := exp.Stats()
		if min(stats.Delivered, stats.Rejected, stats.Dropped) < 0 || stats.Delivered+stats.Rejected+stats.Dropped != 5 || (err == nil) != (stats.Delivered == 5) {
			t.Errorf("Stats say %+v, and the error is %v", stats, err)
		}
		if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("the error is %q", err)
		}
	})
}

// Whatever a file holds and is named, the exporter starts, sends only what was
// written whole, and deletes nothing that it has not sent or counted.
func FuzzSpoolFiles(f *testing.F) {
	sample := batchFiles(f, "testdata/spool-v1")[0]
	intact, err := os.ReadFile(sample)
	check.NoError(f, err)
	f.Add(filepath.Base(sample), intact)
	f.Add(filepath.Base(sample), intact[:30])
	f.Add("0000000000000001-1-2000000000-2000000000.v1", intact)
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		dir := t.TempDir()
		check.NoError(t, os.Mkdir(filepath.Join(dir, "logs"), 0o700))
		if name != filepath.Base(name) || name == "lock" || strings.HasSuffix(name, ".tmp") || os.WriteFile(filepath.Join(dir, "logs", name), content, 0o600) != nil {
			t.Skip("not a name for a file of data")
		}
		exp := open(t, logs, append(patient, otlp.WithSpool(dir), otlp.WithMaxAge(1<<62), otlp.WithoutGaps(), through(func(*http.Request) (*http.Response, error) {
			check.Equal(t, "the file that was sent", content, intact)
			return answer(http.StatusOK, nil, nil), nil
		}))...)
		if err := exp.ForceFlush(t.Context()); err != nil && !errors.Is(err, otlp.ErrDropped) {
			t.Error(err)
		}
		left, err := os.ReadDir(filepath.Join(dir, "logs"))
		check.NoError(t, err)
		if stats := exp.Stats(); stats.Queued != 0 || len(left) < 2 && stats.Delivered+stats.Dropped == 0 {
			t.Errorf("Stats say %+v, and the files are %v", stats, left)
		}
	})
}
