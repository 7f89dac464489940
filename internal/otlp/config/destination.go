package config

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

// DefaultCap is the longest wait between tries, unless the user sets another.
const DefaultCap = 5 * time.Second

const (
	// jsonGrowth is about how much larger a request is as JSON. The wire checks
	// the real size.
	jsonGrowth = 3
	// longestAttempt stands in for "no timeout", with which one request that
	// hangs would hold the queue for ever.
	longestAttempt = 5 * time.Minute
)

// A Destination is the settings of one backend: where it is, what its requests look
// like and when they are retried.
type Destination struct {
	// Name tells it from the exporter's other destinations.
	Name       string
	IsFallback bool

	Endpoint
	wire.Config
	Backend backend.Config
	// ClientCertificate is set by the option; the variables' one is in TLS.
	ClientCertificate *KeyPair

	// These are for HTTP. See httpwire.Config.
	JSON, NeedsHeaders bool
	Proxy              func(*http.Request) (*url.URL, error)
	HTTPClient         *http.Client

	GRPCDialer GRPCDialer
}

func defaultDestination(signal *encode.Signal, grpc, allSignals bool) Destination {
	d := Destination{
		Name:     "primary",
		Endpoint: defaultEndpoint(signal, grpc, allSignals),
		Config:   wire.Config{Signal: signal, MaxRequestSize: 64 << 20, MaxResponseSize: 4 << 20},
		Backend: backend.Config{
			Policy:          resilience.Forever().Base(100 * time.Millisecond).Cap(DefaultCap),
			Jitter:          true,
			BreakerFailures: 5,
			HintCeiling:     10 * time.Minute,
			Concurrency:     32,
			AttemptTimeout:  10 * time.Second,
		},
	}
	if grpc {
		d.MaxRequestSize = 4 << 20
	}
	return d
}

// UsesTLS reports whether the destination is reached over TLS.
func (d *Destination) UsesTLS() bool { return !d.Insecure || d.TLS != nil }

// complete derives the settings that depend on others, and checks those that must
// agree.
func (d *Destination) complete(protocol Protocol, p *Problems) {
	if d.GRPCDialer == nil {
		d.GRPCDialer = protocol.GRPC
	}
	d.completeTLS(p)
	given := d.Headers
	d.Headers = wire.Headers{}
	for name, value := range given {
		if !d.Headers.Add(name, value, d.GRPC) {
			p.Ignore("an entry of WithHeaders", wire.ErrHeader)
		}
	}

	b := &d.Backend
	if d.HTTPClient != nil && d.HTTPClient.Timeout > 0 && !d.GRPC {
		b.AttemptTimeout = d.HTTPClient.Timeout
	}
	if b.AttemptTimeout <= 0 {
		b.AttemptTimeout = longestAttempt
	}
	// A breaker that stayed open past the policy's cap would overrule it.
	b.BreakerOpenFor = cmp.Or(b.BreakerOpenFor, min(DefaultCap, b.Policy.Delay(math.MaxInt)))
	if d.Signal == encode.Metrics {
		b.Concurrency = 1
	}
	b.MergeBytes = backend.MaxMergedBytes
	if d.MaxRequestSize > 0 {
		b.MergeBytes = min(b.MergeBytes, d.MaxRequestSize)
	}
	if d.JSON && !d.GRPC {
		b.MergeBytes /= jsonGrowth
	}
}

// connTarget returns the target of a gRPC connection that the user gave, or "".
func (d *Destination) connTarget() string {
	if d.GRPCDialer == nil {
		return ""
	}
	return d.GRPCDialer.Target()
}
