package otlp_test

import (
	"net/http"
	"net/url"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// itemsByPath returns the numbers of the items that were sent to each path.
func (r *rig) itemsByPath() map[string][]int {
	got := map[string][]int{}
	for _, req := range r.collector.Requests() {
		got[req.Path] = append(got[req.Path], idsIn(req)...)
	}
	return got
}

// The sample was written by the first release. Never regenerate it.
func TestSpoolFormat1IsStillRead(t *testing.T) {
	for _, withSpool := range []func(string) otlp.Option{otlp.WithSpool, otlp.WithSharedSpool} {
		inBubble(t, pdata, protobufWire, func(r *rig) {
			dir := r.TempDir()
			check.NoError(r, os.CopyFS(dir, os.DirFS("testdata/spool-v1")))
			r.start(withSpool(dir))
			r.sleep(time.Second)
			check.Equal(r, "items", r.itemsByPath(), map[string][]int{"/v1/traces": {0, 1, 2, 3}, "/v1/metrics": {4, 5, 6, 7}, "/v1/logs": {8, 9, 10, 11}})
			check.Equal(r, "files", batchFiles(r, dir), nil)
		})
	}
}

// Never regenerate this sample either. Each signal has a sealed segment of which
// the first batch is delivered and the second rejected, and one whose writer was
// killed. The metrics are in a shared part.
func TestAFullSpoolOfFormat1OpensWhole(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		dir := r.fillSpool1(64, 2)
		r.start(otlp.WithSpool(dir), otlp.WithSpoolBytes(64*4096))
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 128})
	})
}

// Part of the sample is a shared spool's, marked for the default endpoint. A proxy
// leads from that to the collector, and leaves the mark as it is.
func TestSpoolFormat2IsStillRead(t *testing.T) {
	r := &rig{T: t, collector: startCollector(t), reports: listen(t)}
	dir := t.TempDir()
	check.NoError(t, os.CopyFS(dir, os.DirFS("testdata/spool-v2")))
	proxy := otlp.WithProxy(http.ProxyURL(&url.URL{Scheme: "http", Host: r.collector.Addr()}))
	exp := open(t, pdata, append(patient, otlp.WithSpool(dir), otlp.WithInsecure(), proxy, otlp.WithMaxAge(1<<62))...)
	check.NoError(t, exp.Shutdown(t.Context()))
	got := r.itemsByPath()
	slices.Sort(got["/v1/traces"])
	check.Equal(t, "items", got, map[string][]int{"/v1/traces": {4, 5, 6, 7}, "/v1/metrics": {12, 13, 14, 15}, "/v1/logs": {20, 21, 22, 23}})
	check.Equal(t, "gaps", gapItems(r.collector), map[string]int64{"rejected 400": 4})
	check.Equal(t, "files", batchFiles(t, dir), nil)
	check.Equal(t, "reports", r.reports.with(""), nil)
}
