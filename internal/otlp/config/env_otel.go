package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/setting"
)

// This file reads the variables that OpenTelemetry specifies.

const prefix = "OTEL_EXPORTER_OTLP_"

// prefixes returns the general prefix, then the signal's, which overrides it.
func prefixes(signal *encode.Signal) []string {
	return []string{prefix, prefix + strings.ToUpper(signal.Name) + "_"}
}

// EndpointInEnv reports whether a variable names an endpoint for the signal.
func EndpointInEnv(signal *encode.Signal) bool {
	return slices.ContainsFunc(prefixes(signal), func(prefix string) bool { return setting.Getenv(prefix+"ENDPOINT") != "" })
}

// CheckEndpointInEnv returns an error if a variable's endpoint for the signal is one that
// Load would ignore. It takes the protocol from the variables too.
func CheckEndpointInEnv(signal *encode.Signal) error {
	env := environment{signal, new(Problems)}
	for _, prefix := range prefixes(signal) {
		name := prefix + "ENDPOINT"
		if value := setting.Getenv(name); value != "" {
			if _, err := parseAddress(name, value, env.protocol() == "grpc", env.problems); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (env environment) protocol() (protocol string) {
	for _, prefix := range prefixes(env.signal) {
		env.choice(prefix+"PROTOCOL", func(v string) { protocol = v }, "http/protobuf", "http/json", "grpc")
	}
	return protocol
}

func (env environment) readDestination(d *Destination) {
	protocol := env.protocol()
	d.JSON = protocol == "http/json"
	if protocol == "grpc" && !d.GRPC {
		env.problems.Ignore(prefix+"PROTOCOL", errors.New("this exporter uses HTTP; for gRPC, import "+
			"github.com/holdfast/holdfast/transport/otlp/otlpgrpc and pass otlpgrpc.WithProtocolFromEnv()"))
	}

	schemeDecided := false
	for i, prefix := range prefixes(env.signal) {
		env.variable(prefix+"ENDPOINT", func(value string) error {
			a, err := parseAddress(prefix+"ENDPOINT", value, d.GRPC, env.problems)
			if err == nil {
				d.Host, d.Insecure, schemeDecided = a.host, a.plain, a.decidesTLS
				d.setPath(a, i == 0)
			}
			return err
		})
		if setting.Getenv(prefix+"HEADERS") != "" {
			d.Headers = env.headers(prefix+"HEADERS", d.GRPC)
		}
		env.choice(prefix+"COMPRESSION", func(v string) { d.Compression = strings.TrimPrefix(v, "none") }, "none", "gzip", "zstd")
		env.variable(prefix+"TIMEOUT", parsed(&d.Backend.AttemptTimeout, parseMilliseconds))
		env.readTLS(prefix, d)
	}
	for _, prefix := range prefixes(env.signal) {
		env.variable(prefix+"INSECURE", func(value string) error {
			insecure := strings.EqualFold(value, "true")
			if !schemeDecided {
				d.Insecure = insecure
			}
			if !insecure && !strings.EqualFold(value, "false") {
				env.problems.warn(errors.New(prefix + "INSECURE is taken as false: want true or false"))
			}
			return nil
		})
	}
}

func (env environment) readTLS(prefix string, d *Destination) {
	env.variable(prefix+"CERTIFICATE", func(path string) error {
		file := &rootsFile{path: path}
		err := file.load()
		if err == nil {
			d.tlsConfig().RootCAs = file.latest.Load()
		}
		if err == nil || d.Roots == nil { // the file may yet be written
			d.Roots = file.roots
		}
		return err
	})
	pair := &KeyPair{CertFile: setting.Getenv(prefix + "CLIENT_CERTIFICATE"), KeyFile: setting.Getenv(prefix + "CLIENT_KEY")}
	if pair.CertFile == "" && pair.KeyFile == "" {
		return
	}
	if err := pair.Load(); err != nil {
		env.problems.warn(fmt.Errorf("%sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY are ignored: %w", prefix, err))
		return
	}
	d.tlsConfig().GetClientCertificate = pair.Certificate
}

func (env environment) readMetrics(m *Metrics) {
	if env.signal != encode.Metrics {
		return
	}
	env.choice(prefix+"METRICS_TEMPORALITY_PREFERENCE", func(v string) {
		switch v {
		case "delta":
			m.Temporality = sdkmetric.DeltaTemporalitySelector
		case "lowmemory":
			m.Temporality = sdkmetric.LowMemoryTemporalitySelector
		}
	}, "cumulative", "delta", "lowmemory")

	const exponential = "base2_exponential_bucket_histogram"
	env.choice(prefix+"METRICS_DEFAULT_HISTOGRAM_AGGREGATION", func(v string) {
		if v == exponential {
			m.Aggregation = exponentialHistograms
		}
	}, "explicit_bucket_histogram", exponential)
}

func exponentialHistograms(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	if kind != sdkmetric.InstrumentKindHistogram {
		return sdkmetric.DefaultAggregationSelector(kind)
	}
	// The specification's defaults.
	return sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}
}
