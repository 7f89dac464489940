package otlp_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// Release 685f1c9 wrote testdata/spool-685f1c9, for collector.invalid:4318 and the headers
// below. Never regenerate it. Each set of headers has 4 items waiting, and the first also
// has a gap and 2 rejected items.
func TestTheSpoolsOfRelease685f1c9AreTakenOverOnItsTerms(t *testing.T) {
	type options = []otlp.Option
	tenant := func(key, name string) otlp.Option {
		return withHeaders("Authorization", "Bearer "+key, "X-Scope-OrgID", name)
	}
	elsewhere := otlp.WithEndpoint("other.invalid:4318")
	for name, tc := range map[string]struct {
		sample string
		signal signal
		opts   options
		want   []int
	}{
		"traces":                    {"shared", traces, options{tenant(oldKey, "shop")}, upTo(0, 4)},
		"metrics":                   {"shared", metrics, options{tenant(oldKey, "shop")}, upTo(0, 4)},
		"logs, under an owner":      {"shared", logs, options{tenant(oldKey, "shop"), otlp.WithSpoolOwner("shop")}, upTo(0, 4)},
		"another tenant":            {"shared", traces, options{tenant(oldKey, "bank")}, upTo(10, 14)},
		"basic authentication":      {"shared", traces, options{withHeaders("Authorization", basicAuth("123456:"+oldKey))}, upTo(20, 24)},
		"Honeycomb":                 {"shared", traces, options{withHeaders("X-Honeycomb-Team", oldKey)}, upTo(30, 34)},
		"no headers":                {"shared", traces, nil, upTo(40, 44)},
		"a new key":                 {"shared", traces, options{tenant(newKey, "shop")}, nil},
		"a new key and an owner":    {"shared", traces, options{tenant(newKey, "shop"), otlp.WithSpoolOwner("shop")}, nil},
		"the directory's owner":     {"shared", logs, options{elsewhere, ownsDirectory}, upTo(0, 4)},
		"WithSpool, for anyone":     {"exclusive", traces, options{elsewhere}, upTo(0, 4)},
		"WithSpool, under an owner": {"exclusive", traces, options{elsewhere, otlp.WithSpoolOwner("bank")}, upTo(0, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			dir, collector := t.TempDir(), startCollector(t)
			check.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata/spool-685f1c9", tc.sample))))
			withSpool := otlp.WithSharedSpool(dir)
			if tc.sample == "exclusive" {
				withSpool = otlp.WithSpool(dir)
			}
			// A proxy leads to the collector, and leaves the mark as it is.
			exp := open(t, tc.signal, append(options{
				withSpool, otlp.WithEndpoint("collector.invalid:4318"), otlp.WithInsecure(), otlp.WithMaxAge(1 << 62),
				otlp.WithProxy(http.ProxyURL(&url.URL{Scheme: "http", Host: collector.Addr()})),
			}, tc.opts...)...)
			check.NoError(t, exp.Shutdown(t.Context()))
			check.Equal(t, "items", sorted(accepted(collector)), tc.want)
			check.Equal(t, "stats", exp.Stats(), otlp.Stats{Delivered: int64(len(tc.want))})
			check.Equal(t, "rejected items", exp.Status().SetAside.Items, 2)
			var gap int64
			if len(tc.want) > 0 && tc.want[0] == 0 && tc.signal.name != "metrics" {
				gap = 2
			}
			check.Equal(t, "gap", gapItems(collector)["rejected 400"], gap)
		})
	}
}
