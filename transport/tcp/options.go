package tcp

import (
	"cmp"
	"context"
	"net"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// An Option configures [NewListener], [Serve] or [NewDialer]. Each ignores the
// options that do not concern it, but a Listener passes them on to Serve.
type Option func(*settings)

type settings struct {
	source    record.Source
	policy    resilience.Retry
	hasPolicy bool
	jitter    bool
	classify  func(error) Class

	maxConns        int
	limiter         *resilience.Limiter
	grace           time.Duration
	connectionSpans bool

	dial           func(ctx context.Context, network, address string) (net.Conn, error)
	attemptTimeout timeout.Limit
	stableAfter    time.Duration
}

func defaults() settings {
	return settings{
		source:   record.Source{Name: "tcp.accept", Component: telemetry.ComponentListener},
		policy:   resilience.Tries(128).Base(5 * time.Millisecond).Cap(time.Second),
		classify: Classify,
		grace:    5 * time.Second,
	}
}

func (s settings) with(opts []Option) settings {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithPolicy sets the waits between failures, and how many failures in a row
// make a listener or a dialer give up. A listener's default is 128 tries, with
// waits that double from 5 ms to 1 s: two minutes in all. For a dialer's, see
// [Dialer.DialContext] and [Dialer.KeepConnected].
func WithPolicy(policy resilience.Retry) Option {
	return func(s *settings) { s.policy, s.hasPolicy = policy, true }
}

// WithJitter lengthens each wait of a listener or a dialer by a random share of
// up to its own length, so that those which failed together retry apart.
func WithJitter() Option {
	return func(s *settings) { s.jitter = true }
}

// WithClassifier replaces [Classify], unless classify is nil. It is not asked
// about a closed listener or the listener's deadline, which always end an Accept.
func WithClassifier(classify func(error) Class) Option {
	return func(s *settings) {
		if classify != nil {
			s.classify = classify
		}
	}
}

// WithName names a listener or a dialer in its spans, metrics and status. The
// defaults are "tcp.accept" and "tcp.dial".
func WithName(name string) Option {
	return func(s *settings) { s.source.Name = cmp.Or(name, s.source.Name) }
}

// WithTracerProvider records spans with tp. The default is the global
// provider, whenever that is set.
func WithTracerProvider(tp trace.TracerProvider) Option {
	return func(s *settings) { s.source.Tracer = record.NewTracer(tp) }
}

// WithMeterProvider records metrics with mp. The default is the global
// provider, whenever that is set.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return func(s *settings) { s.source.Meter = record.NewMeter(mp) }
}

// WithMaxConnections makes [Serve] stop accepting while n connections are
// open; further clients wait in the system's backlog. Zero or less means no
// cap, which is the default.
func WithMaxConnections(n int) Option {
	return func(s *settings) { s.maxConns = n }
}

// WithLimiter makes [Serve] spend a token on each connection, and close the
// connection unserved if there is none. A nil limiter refuses nothing.
//
// The option of this name in package otlp differs: an exporter waits for a token.
func WithLimiter(limiter *resilience.Limiter) Option {
	return func(s *settings) { s.limiter = limiter }
}

// WithGracePeriod sets how long [Serve] lets handlers go on once it has stopped
// accepting. The default is 5 s. Zero or less closes their connections at once.
func WithGracePeriod(d time.Duration) Option {
	return func(s *settings) { s.grace = d }
}

// WithConnectionSpans makes [Serve] record a root span for each connection, and
// put it in the handler's context. Without it, only a connection whose handler
// panics gets one.
func WithConnectionSpans() Option {
	return func(s *settings) { s.connectionSpans = true }
}

// WithAttemptTimeout makes a [Dialer] cancel a dial that takes longer than d,
// and try again. It does not limit the life of the connection. Zero or less
// leaves only the system's own timeout, which is the default.
func WithAttemptTimeout(d time.Duration) Option {
	return func(s *settings) { s.attemptTimeout = timeout.Limit(d) }
}

// WithDialFunc makes a [Dialer] use dial for each attempt, such as the
// DialContext method of a tls.Dialer or of a net.Dialer with settings. dial must
// return when its context ends. Nil means the default, a zero net.Dialer.
func WithDialFunc(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return func(s *settings) { s.dial = dial }
}

// WithStableAfter sets how long a connection must last for [Dialer.KeepConnected]
// to reset the backoff. Zero or less means the default of 10 s.
func WithStableAfter(d time.Duration) Option {
	return func(s *settings) { s.stableAfter = max(d, 0) }
}
