package relay_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"

	"github.com/holdfast/holdfast/internal/check"
)

func TestSnappyIsTakenInBothFormats(t *testing.T) {
	block := func(text string) string { return string(snappy.Encode(nil, []byte(text))) }
	framed := func(text string) string {
		var out bytes.Buffer
		w := snappy.NewBufferedWriter(&out)
		_, err := w.Write([]byte(text))
		check.NoError(t, err)
		check.NoError(t, w.Close())
		return out.String()
	}
	collector := startCollector(t)
	r, want := start(t, collector.URL(), t.TempDir(), "--memory-mib=128"), map[string]string{}
	for i, tc := range []struct {
		encoding string
		pack     func(string) string
	}{{"snappy", block}, {" Snappy", framed}, {"x-snappy-framed", framed}} {
		post := func(body string) int {
			return r.do(http.MethodPost, r.listen+"/v1/traces", body, "Content-Encoding", tc.encoding).status
		}
		name := bulky(i) + strings.Repeat("a", 2<<20)
		want[name] = ""
		whole := tc.pack(spanNamed(name))
		check.Equal(t, tc.encoding+": whole, cut short, too large",
			[]int{post(whole), post(whole[:len(whole)/2]), post(tc.pack(spanNamed(strings.Repeat("a", 8<<20))))}, []int{200, 400, 413})
	}
	awaitSpans(t, collector, "", want)
}
