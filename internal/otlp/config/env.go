package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

const prefix = "OTEL_EXPORTER_OTLP_"

// prefixes returns the general prefix, then the signal's, which overrides it.
func (s *Settings) prefixes() []string {
	return []string{prefix, prefix + strings.ToUpper(s.Signal.Name) + "_"}
}

// variable passes a variable that is set to use, and warns if use refuses it.
// No warning repeats a value, which may be a secret put in the wrong place.
func (s *Settings) variable(name string, use func(value string) error) {
	if value := getenv(name); value != "" {
		if err := use(value); err != nil {
			s.Warn(name+" is ignored", err)
		}
	}
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// choice passes a variable to use in lower case, if it is one of the choices.
func (s *Settings) choice(name string, use func(string), choices ...string) {
	s.variable(name, func(value string) error {
		value = strings.ToLower(value)
		if !slices.Contains(choices, value) {
			return fmt.Errorf("want one of %s", strings.Join(choices, ", "))
		}
		use(value)
		return nil
	})
}

func (s *Settings) protocolFromEnv() (protocol string) {
	for _, prefix := range s.prefixes() {
		s.choice(prefix+"PROTOCOL", func(v string) { protocol = v }, "http/protobuf", "http/json", "grpc")
	}
	return protocol
}

func (s *Settings) readEnv() {
	protocol := s.protocolFromEnv()
	s.JSON = protocol == "http/json"
	if protocol == "grpc" && !s.GRPC {
		s.Warn(prefix+"PROTOCOL is ignored", errors.New("this exporter uses HTTP; for gRPC, import "+
			"github.com/holdfast/holdfast/transport/otlp/otlpgrpc and pass otlpgrpc.WithProtocolFromEnv()"))
	}

	schemeDecided := false
	for i, prefix := range s.prefixes() {
		s.variable(prefix+"ENDPOINT", func(value string) error {
			e, err := s.parseEndpoint(prefix+"ENDPOINT", value)
			if err == nil {
				s.Host, s.Insecure, schemeDecided = e.host, e.plain, e.decidesTLS
				s.setPath(e, i == 0)
			}
			return err
		})
		s.variable(prefix+"HEADERS", func(value string) error {
			s.Headers = s.parseHeaders(prefix+"HEADERS", value)
			return nil
		})
		s.choice(prefix+"COMPRESSION", func(v string) { s.Compression = strings.TrimPrefix(v, "none") }, "none", "gzip", "zstd")
		s.variable(prefix+"TIMEOUT", s.setTimeout)
		s.readTLS(prefix)
	}
	for _, prefix := range s.prefixes() {
		s.variable(prefix+"INSECURE", func(value string) error {
			insecure := strings.EqualFold(value, "true")
			if !schemeDecided {
				s.Insecure = insecure
			}
			if !insecure && !strings.EqualFold(value, "false") {
				s.Warn(prefix+"INSECURE is taken as false", errors.New("want true or false"))
			}
			return nil
		})
	}
	if s.Signal == encode.Metrics {
		s.readMetricEnv()
	}
}

func (s *Settings) setTimeout(value string) error {
	millis, err := strconv.ParseInt(value, 10, 64)
	if err != nil || millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) {
		return errors.New("want a whole number of milliseconds")
	}
	s.Destination.AttemptTimeout = time.Duration(millis) * time.Millisecond
	return nil
}

func (s *Settings) readTLS(prefix string) {
	config := func() *tls.Config {
		if s.TLS == nil {
			s.TLS = new(tls.Config)
		}
		return s.TLS
	}
	s.variable(prefix+"CERTIFICATE", func(path string) error {
		roots, err := loadRoots(path)
		if err == nil {
			config().RootCAs = roots
		}
		return err
	})
	certFile, keyFile := getenv(prefix+"CLIENT_CERTIFICATE"), getenv(prefix+"CLIENT_KEY")
	if certFile == "" && keyFile == "" {
		return
	}
	pair := &KeyPair{CertFile: certFile, KeyFile: keyFile}
	if err := pair.Load(); err != nil {
		s.Warn(prefix+"CLIENT_CERTIFICATE and "+prefix+"CLIENT_KEY are ignored", err)
		return
	}
	config().GetClientCertificate = pair.Certificate
}

func (s *Settings) readMetricEnv() {
	s.choice(prefix+"METRICS_TEMPORALITY_PREFERENCE", func(v string) {
		switch v {
		case "delta":
			s.Temporality = sdkmetric.DeltaTemporalitySelector
		case "lowmemory":
			s.Temporality = sdkmetric.LowMemoryTemporalitySelector
		}
	}, "cumulative", "delta", "lowmemory")

	const exponential = "base2_exponential_bucket_histogram"
	s.choice(prefix+"METRICS_DEFAULT_HISTOGRAM_AGGREGATION", func(v string) {
		if v == exponential {
			s.Aggregation = exponentialHistograms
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
