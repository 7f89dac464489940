// Package config turns defaults, variables and options into an exporter's
// settings, with the official exporters' precedence.
package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// DefaultCap is the longest wait between tries, unless the user sets another.
const DefaultCap = 5 * time.Second

const (
	// defaultMaxAge is for a queue in memory.
	defaultMaxAge = time.Hour
	// jsonGrowth is about how much larger a request is as JSON. The wire checks
	// the real size.
	jsonGrowth = 3
	// longestAttempt stands in for "no timeout", with which one request that
	// hangs would hold the queue for ever.
	longestAttempt = 5 * time.Minute
)

// Settings is everything that an exporter is told. Options only set fields, so
// that applying them twice is harmless.
type Settings struct {
	delivery.Config

	// Host is a host and port or, for gRPC, any target.
	Host     string
	Path     string // escaped
	Insecure bool
	TLS      *tls.Config
	// ClientCertificate is set by the option; the variables' one is in TLS.
	ClientCertificate *KeyPair

	Headers    map[string]string
	HeaderFunc func(context.Context) (map[string]string, error)
	// FallbacksShareHeaderFunc is for headers that belong to the data, as a tenant's do.
	FallbacksShareHeaderFunc bool

	Compression     string // "", "gzip" or "zstd"
	MaxRequestSize  int    // none if zero or less
	MaxResponseSize int64

	JSON       bool
	Proxy      func(*http.Request) (*url.URL, error)
	HTTPClient *http.Client

	// DialGRPC is set by package otlpgrpc, which keeps gRPC out of programs
	// that do not import it. GRPCOptions belongs to that package too.
	DialGRPC    func(*Settings) (wire.Wire, error)
	GRPCOptions any
	// GRPCConnTarget is that of a connection that the user gave, if any, and
	// GRPCMayAuthenticate says that the options may hold credentials.
	GRPCConnTarget      string
	GRPCMayAuthenticate bool
	// ProtocolFromEnv leaves the choice of wire to the protocol variable.
	ProtocolFromEnv bool

	Temporality sdkmetric.TemporalitySelector
	Aggregation sdkmetric.AggregationSelector
	// EncodeSpans is nil unless an official exporter encodes the spans.
	EncodeSpans func([]sdktrace.ReadOnlySpan) (program, own encode.Payload)
	// HasTenant says that a header tells whose data it is, so that no request may
	// be sent without the headers.
	HasTenant bool
	// Forwarding says that the options serve all three signals.
	Forwarding bool
	// Opened hears of each of a forwarder's pipelines.
	Opened func(*delivery.Pipeline)

	// FallbackOptions holds the options of each WithFallback, and Fallbacks the
	// settings that Load makes of them.
	FallbackOptions [][]func(*Settings)
	Fallbacks       []*Settings
	// Name is the destination's, among these.
	Name       string
	IsFallback bool
	// These say what the options imply of a fallback's wire.
	hasHTTPOption, hasPath bool

	// GRPC is the wire that was chosen. It is known when the options apply.
	GRPC bool

	// withoutSpool is what Store becomes if the spool of the variable fails.
	withoutSpool *store.Config

	problems, warnings []error
}

// Fail makes Load fail, for an explicit option that cannot be used.
func (s *Settings) Fail(option string, err error) {
	s.problems = append(s.problems, fmt.Errorf("%s: %w", option, err))
}

// Warn reports a setting that is ignored.
func (s *Settings) Warn(setting string, err error) {
	s.warnings = append(s.warnings, fmt.Errorf("holdfast: %s: %w", setting, err))
}

// SetSpool is the WithSpool and WithSharedSpool options.
func (s *Settings) SetSpool(dir string, shared bool) {
	s.Store.SpoolDir, s.Store.Shared = strings.TrimSpace(dir), shared
	if s.Store.SpoolDir == "" {
		s.Fail(s.Store.Option(), errors.New("the directory's name is empty"))
	}
}

// OnlyFor fails the option if it is for the other wire. Where a variable picks
// the wire, a program must be free to give options for both.
func (s *Settings) OnlyFor(grpc bool, option string) {
	s.hasHTTPOption = s.hasHTTPOption || !grpc
	switch {
	case s.GRPC == grpc || s.ProtocolFromEnv:
	case grpc:
		s.Fail(option, errors.New("is for gRPC, and this exporter uses HTTP"))
	default:
		s.Fail(option, errors.New("is for HTTP, and this exporter uses gRPC"))
	}
}

// Load returns the settings for a signal. Variables that it ignores are
// reported to the error handler.
func Load[Option ~func(*Settings)](signal *encode.Signal, opts []Option) (*Settings, error) {
	// The defaults and the meaning of an endpoint depend on the wire, which
	// options choose. So a first pass learns just that.
	first := apply(defaults(signal, false), opts)
	protocol := first.protocolFromEnv()
	s := defaults(signal, first.DialGRPC != nil && (!first.ProtocolFromEnv || protocol == "grpc"))
	s.ProtocolFromEnv, s.Forwarding = first.ProtocolFromEnv, first.Forwarding
	s.readEnv()
	s.readOwnEnv()
	apply(s, opts).fallbackFromEnv()
	s.loadFallbacks()
	s.spoolFromEnv()
	s.complete()

	for _, warning := range s.warnings {
		otel.Handle(warning)
	}
	if err := errors.Join(s.problems...); err != nil {
		return nil, err
	}
	return s, nil
}

func apply[Option ~func(*Settings)](s *Settings, opts []Option) *Settings {
	for _, opt := range opts {
		opt(s)
	}
	return s
}

func defaults(signal *encode.Signal, grpc bool) *Settings {
	s := &Settings{
		Config: delivery.Config{
			Signal: signal,
			Source: record.Source{Component: telemetry.ComponentExporter},
			Destination: backend.Config{
				Policy:          resilience.Forever().Base(100 * time.Millisecond).Cap(DefaultCap),
				Jitter:          true,
				BreakerFailures: 5,
				HintCeiling:     10 * time.Minute,
				Concurrency:     32,
				AttemptTimeout:  10 * time.Second,
			},
			Schedule:         schedule.Config{Split: true},
			Store:            store.Config{QueueBytes: 32 << 20, SpoolBytes: 1 << 30, RejectedBytes: 64 << 20},
			AnswerWait:       time.Second,
			FlushPatience:    5 * time.Second,
			QuickFullBatches: signal != encode.Metrics,
		},
		Name:            "primary",
		GRPC:            grpc,
		Host:            "localhost:4318",
		Path:            "/v1/" + signal.Name,
		MaxRequestSize:  64 << 20,
		MaxResponseSize: 4 << 20,
	}
	if grpc {
		s.Host, s.MaxRequestSize = "localhost:4317", 4<<20
	}
	if signal == encode.Metrics {
		s.Store.QueueBytes = 8 << 20
	}
	return s
}

// completeDestination derives the settings of one destination that depend on
// others, and checks those that must agree.
func (s *Settings) completeDestination() {
	s.completeTLS()
	s.Headers = s.usableHeaders("WithHeaders", s.Headers)

	if s.HTTPClient != nil && s.HTTPClient.Timeout > 0 && !s.GRPC {
		s.Destination.AttemptTimeout = s.HTTPClient.Timeout
	}
	if s.Destination.AttemptTimeout <= 0 {
		s.Destination.AttemptTimeout = longestAttempt
	}
	// A breaker that stayed open past the policy's cap would overrule it.
	s.Destination.BreakerOpenFor = cmp.Or(s.Destination.BreakerOpenFor, min(DefaultCap, s.Destination.Policy.Delay(math.MaxInt)))
	if s.Signal == encode.Metrics {
		s.Destination.Concurrency = 1
	}
	s.Destination.MergeBytes = backend.MaxMergedBytes
	if s.MaxRequestSize > 0 {
		s.Destination.MergeBytes = min(s.Destination.MergeBytes, s.MaxRequestSize)
	}
	if s.JSON && !s.GRPC {
		s.Destination.MergeBytes /= jsonGrowth
	}
}

// complete is completeDestination for the whole exporter.
func (s *Settings) complete() {
	s.completeDestination()
	s.QuickFullBatches = s.QuickFullBatches && !s.Forwarding
	if s.Store.SpoolDir != "" {
		s.Store.SpoolDir, s.Store.MaxAge = filepath.Join(s.Store.SpoolDir, s.Signal.Name), cmp.Or(s.Store.MaxAge, 24*time.Hour)
		if s.NoQueue {
			s.Fail(s.Store.Option(), errors.New("a spool is a queue, and WithoutQueue asks for none"))
		}
		s.Store.Owner, s.Store.Slicer = s.owner(), s.Signal
	}
	s.Store.MaxAge = cmp.Or(s.Store.MaxAge, defaultMaxAge)
	s.NoGaps = s.NoGaps || s.Signal == encode.Metrics // the counter of lost points serves

	s.Schedule.Policy = s.Destination.Policy
	switch s.Signal {
	case encode.Metrics:
		s.Schedule.Order = schedule.StrictOrder
	case encode.Logs:
		s.Schedule.Order = schedule.OldestFirst
	}
	// A shared request that is refused has to be sent again in its parts. And
	// a limiter's token should mean one batch.
	s.Schedule.Merge = s.Schedule.Split && !s.Schedule.Policy.Exhausted(1) && s.Limiter == nil

	if s.Source.Name == "" || s.Forwarding {
		s.Source.Name = cmp.Or(s.Source.Name, "otlp.export") + "." + s.Signal.Name
	}
	s.Source.Attributes = append(s.component(), s.Server()...)
}

var instances atomic.Int64

// component returns the attributes that tell exporters apart in metrics.
func (s *Settings) component() []attribute.KeyValue {
	wire := "http"
	if s.GRPC {
		wire = "grpc"
	} else if s.JSON {
		wire = "http_json"
	}
	kind := strings.Join([]string{"otlp", wire, s.Signal.Exporter, "exporter"}, "_")
	return []attribute.KeyValue{
		semconv.OTelComponentTypeKey.String(kind),
		semconv.OTelComponentName(fmt.Sprintf("%s/%d", kind, instances.Add(1)-1)),
	}
}

// Oversized returns the result of a request whose encoded size is over its own
// limit or MaxRequestSize.
func (s *Settings) Oversized(r wire.Request, size int) (wire.Result, bool) {
	var err error
	switch {
	case s.MaxRequestSize > 0 && size > s.MaxRequestSize:
		err = fmt.Errorf("the request has %d bytes, and WithMaxRequestSize allows %d", size, s.MaxRequestSize)
	case r.MaxBytes > 0 && size > r.MaxBytes:
		err = fmt.Errorf("the request has %d bytes, and one of several batches may have %d", size, r.MaxBytes)
	default:
		return wire.Result{}, false
	}
	return wire.Unsent(wire.TooLarge, ledger.TooLarge(err)), true
}
