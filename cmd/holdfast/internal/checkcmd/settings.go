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
	for _, d := range append([]*config.Settings{s}, s.Fallbacks...) {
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
	add("timeout", s.Destination.AttemptTimeout.String())
	add("strict retries", fmt.Sprint(s.Destination.Strict))
	add("queue", humanize.IBytes(uint64(s.Store.QueueBytes)))
	if s.Store.SpoolDir == "" {
		add("spool", "none")
	} else {
		add("spool", filepath.Dir(s.Store.SpoolDir)+", up to "+humanize.IBytes(uint64(s.Store.SpoolBytes))+" a signal")
	}
	add("max age", s.Store.MaxAge.String())
	if s.Signal == encode.Metrics {
		add("temporality", temporalityOf(s))
		add("histograms", histogramsOf(s))
	}
	return all
}

// protocolOf returns the protocol as its variable spells it.
func protocolOf(s *config.Settings) string {
	switch {
	case s.GRPC:
		return "grpc"
	case s.JSON:
		return "http/json"
	}
	return "http/protobuf"
}

func tlsOf(s *config.Settings) string {
	if !target.UsesTLS(s) {
		return "off"
	}
	text := "on, with the system's authorities"
	if s.TLS != nil && s.TLS.RootCAs != nil {
		text = "on, with the given authorities"
	}
	if hasClientCertificate(s) {
		text += " and a client certificate"
	}
	return text
}

func hasClientCertificate(s *config.Settings) bool {
	return s.TLS != nil && s.TLS.GetClientCertificate != nil
}

// proxyOf returns the proxy that the environment puts before the destination, or nil.
func proxyOf(s *config.Settings) *url.URL {
	u := s.URL()
	if s.GRPC {
		if strings.HasPrefix(s.Host, "unix") {
			return nil
		}
		// gRPC goes by HTTPS_PROXY, with TLS or without.
		u = &url.URL{Scheme: "https", Host: s.Host[strings.LastIndexByte(s.Host, '/')+1:]}
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: u}) // a bad one fails the request, which says why
	return proxy
}

func headersOf(s *config.Settings) string {
	var shown []string
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		// A token in base64 that was given without a name reads as name=padding.
		if strings.Trim(s.Headers[name], "=") == "" {
			shown = append(shown, target.Hidden+" (a header with no value)")
		} else {
			shown = append(shown, name+"="+target.Hidden)
		}
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}

func temporalityOf(s *config.Settings) string {
	switch {
	case s.Temporality == nil:
		return "cumulative"
	case s.Temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality:
		return "delta"
	}
	return "lowmemory"
}

func histogramsOf(s *config.Settings) string {
	if s.Aggregation == nil {
		return "explicit buckets"
	}
	return "exponential buckets"
}
