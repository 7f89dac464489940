package checkcmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/record"
)

// A setting is one line of what is printed.
type setting struct{ name, value, signal string }

// printSettings gives a setting one line if all exporters agree on it, and else
// one for each.
func printSettings(w io.Writer, exporters []*config.Settings, ignored []string) {
	var names []string
	byName := map[string][]setting{}
	for _, s := range exporters {
		for _, each := range settingsOf(s) {
			if byName[each.name] == nil {
				names = append(names, each.name)
			}
			byName[each.name] = append(byName[each.name], each)
		}
	}
	fmt.Fprintln(w, "Settings")
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, name := range names {
		all := byName[name]
		if len(all) == len(exporters) && !slices.ContainsFunc(all, func(s setting) bool { return s.value != all[0].value }) {
			fmt.Fprintf(table, "  %s\t%s\n", name, all[0].value)
			continue
		}
		for _, each := range all {
			fmt.Fprintf(table, "  %s\t%s (%s)\n", name, each.value, each.signal)
			name = ""
		}
	}
	_ = table.Flush() // the exit status is about the endpoints, and holds without it

	if len(ignored) > 0 {
		fmt.Fprintln(w, "\nNot used")
	}
	for _, warning := range ignored {
		fmt.Fprintln(w, " ", record.Clean(warning))
	}
}

func settingsOf(s *config.Settings) (all []setting) {
	add := func(name, value string) { all = append(all, setting{name, record.Clean(value), s.Signal.Name}) }
	for _, d := range s.Destinations() {
		prefix := prefixOf(d)
		add(prefix+"endpoint", target.Address(d))
		add(prefix+"protocol", protocolOf(d))
		add(prefix+"TLS", tlsOf(d))
		if proxy := proxyOf(d); proxy != nil {
			add(prefix+"proxy", proxy.Scheme+"://"+proxy.Host)
		}
		add(prefix+"headers", headersOf(d))
		add(prefix+"compression", cmp.Or(d.Compression, "none"))
	}
	add("timeout", s.Primary.Backend.AttemptTimeout.String())
	add("strict retries", fmt.Sprint(s.Primary.Backend.Strict))
	add("queue", humanize.IBytes(uint64(s.Store.QueueBytes)))
	if s.Store.SpoolDir == "" {
		add("spool", "none")
	} else {
		add("spool", filepath.Dir(s.Store.SpoolDir)+", up to "+humanize.IBytes(uint64(s.Store.SpoolBytes))+" a signal")
	}
	add("max age", s.Store.MaxAge.String())
	if s.Signal == encode.Metrics {
		add("temporality", temporalityOf(s.Metrics))
		add("histograms", histogramsOf(s.Metrics))
	}
	return all
}

// protocolOf returns the protocol as its variable spells it.
func protocolOf(d *config.Destination) string {
	switch {
	case d.GRPC:
		return "grpc"
	case d.JSON:
		return "http/json"
	}
	return "http/protobuf"
}

func tlsOf(d *config.Destination) string {
	if !d.UsesTLS() {
		return "off"
	}
	text := "on, with the system's authorities"
	if d.TLS != nil && d.TLS.RootCAs != nil {
		text = "on, with the given authorities"
	}
	if hasClientCertificate(d) {
		text += " and a client certificate"
	}
	return text
}

func hasClientCertificate(d *config.Destination) bool {
	return d.TLS != nil && d.TLS.GetClientCertificate != nil
}

// proxyOf returns the proxy that the environment puts before the destination, or nil.
func proxyOf(d *config.Destination) *url.URL {
	u := d.URL()
	if d.GRPC {
		if strings.HasPrefix(d.Host, "unix") {
			return nil
		}
		// gRPC goes by HTTPS_PROXY, with TLS or without.
		u = &url.URL{Scheme: "https", Host: d.Host[strings.LastIndexByte(d.Host, '/')+1:]}
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: u}) // a bad one fails the request, which says why
	return proxy
}

func headersOf(d *config.Destination) string {
	var shown []string
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		// A token in base64 that was given without a name reads as name=padding.
		if strings.Trim(d.Headers[name], "=") == "" {
			shown = append(shown, target.Hidden+" (a header with no value)")
		} else {
			shown = append(shown, name+"="+target.Hidden)
		}
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}

func temporalityOf(m config.Metrics) string {
	switch {
	case m.Temporality == nil:
		return "cumulative"
	case m.Temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality:
		return "delta"
	}
	return "lowmemory"
}

func histogramsOf(m config.Metrics) string {
	if m.Aggregation == nil {
		return "explicit buckets"
	}
	return "exponential buckets"
}
