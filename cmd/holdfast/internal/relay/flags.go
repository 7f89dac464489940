package relay

import (
	"cmp"
	"errors"
	"flag"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/setting"
)

const about = `Takes OTLP over HTTP and gRPC, and passes it on to a backend. A success means that
the data is delivered or in the spool, where it waits out outages and restarts.

The OTEL_EXPORTER_OTLP_* and HOLDFAST_* variables describe the backend, as they do
for an exporter.`

// leastMemoryMiB leaves room for requests beside the program itself.
const leastMemoryMiB = 128

// defaultSpoolBytes is what an exporter's three signals have together.
const defaultSpoolBytes = 3 << 30

// flagNames gives the setting that an operator knows for each option that the
// exporters' errors name.
var flagNames = setting.Names{
	"WithEndpointURL": "--endpoint",
	"WithFallback":    "--fallback",
	"WithSharedSpool": "--spool",
	"WithSpoolBytes":  "--spool-mib",
	"WithQueueBytes":  "HOLDFAST_QUEUE_BYTES",
	"WithMaxAge":      "HOLDFAST_MAX_AGE",
}

// settings are the relay's flags, checked.
type settings struct {
	listen, grpc, page string // empty for none
	endpoint           string
	fallbacks          values
	spool              string
	spoolBytes         int64
	drain              time.Duration
	// ownsSpool says that all data in the spool is for this relay's backend, whatever
	// that was called when it was written. Only --spool says so: other programs may use the
	// variable's directory, and other relays the default one.
	ownsSpool         bool
	dropOldest        bool
	rate, memoryMiB   int
	passHeaders       values
	maxTenants        int
	origins           values
	certFile, keyFile string
	tokenFile         string
}

func parseFlags(args []string, stdout io.Writer) (*settings, error) {
	s, f := new(settings), cli.NewFlags("holdfast relay", about)
	f.StringVar(&s.listen, "listen", "127.0.0.1:4318", "`address` to take OTLP/HTTP on, or off")
	f.StringVar(&s.grpc, "grpc", "127.0.0.1:4317", "`address` to take OTLP/gRPC on, or off")
	f.StringVar(&s.page, "page", "127.0.0.1:4319", "`address` of the retry page, /healthz, /readyz and /metrics, which have no authentication, or off")
	f.StringVar(&s.endpoint, "endpoint", "", "the backend's base `URL` (default $OTEL_EXPORTER_OTLP_ENDPOINT)")
	f.Var(&s.fallbacks, "fallback", "base `URL` of a backend for when those before it are not working, which gets no credentials; may be repeated")
	f.StringVar(&s.spool, "spool", "", "`directory` for data that is not delivered yet (default $HOLDFAST_SPOOL_DIR, or relay-spool)")
	spoolMiB := f.Int64("spool-mib", 0, "the limit on the whole spool, in `MiB` (default $HOLDFAST_SPOOL_BYTES, or 3072)")
	drain := f.String("drain", "25s", "how long to go on sending after SIGTERM: a `time` such as 1m, or seconds")
	f.BoolVar(&s.dropOldest, "drop-oldest", false, "when the spool is full, drop its oldest data instead of refusing new data")
	f.IntVar(&s.rate, "rate", 1000, "`requests` to take each second, and in a burst")
	f.IntVar(&s.memoryMiB, "memory-mib", 512, "the limit on memory, in `MiB`; a request may have a sixteenth of it, up to 64")
	f.Var(&s.passHeaders, "pass-header", "`name` of a header that identifies a tenant, to pass on to the backend; may be repeated")
	f.IntVar(&s.maxTenants, "max-tenants", 32, "the `number` of tenants that are open at once")
	f.Var(&s.origins, "allow-origin", "`origin` of web pages that may send, such as https://shop.example; may be repeated")
	f.StringVar(&s.certFile, "tls-cert", "", "PEM `file` of the certificate to take OTLP with")
	f.StringVar(&s.keyFile, "tls-key", "", "PEM `file` of its key")
	f.StringVar(&s.tokenFile, "token-file", "", "`file` of a bearer token that senders must have, read at the start (default $"+tokenVariable+", or none)")
	if err := f.Parse(args, stdout); err != nil {
		return nil, err
	}
	s.listen, s.grpc, s.page = setting.ListenAddress(s.listen), setting.ListenAddress(s.grpc), setting.ListenAddress(s.page)
	var spoolErr error
	s.ownsSpool = s.spool != ""
	s.spool, spoolErr = setting.Path(cmp.Or(s.spool, setting.Getenv(config.SpoolDirVariable), "relay-spool"))
	s.spoolBytes = cmp.Or(min(*spoolMiB, 1<<40)<<20, config.SpoolBytesInEnv(), defaultSpoolBytes)
	var drainErr error
	s.drain, drainErr = parseDrain(*drain)

	var hasSpoolLimit bool
	f.Visit(func(given *flag.Flag) { hasSpoolLimit = hasSpoolLimit || given.Name == "spool-mib" })
	switch endpointErr := s.checkEndpoint(); {
	case endpointErr != nil:
		return nil, cli.Usagef("%v", endpointErr)
	case s.listen == "" && s.grpc == "":
		return nil, cli.Usagef("--listen and --grpc are both off")
	case s.spool == "":
		return nil, cli.Usagef("--spool or %s: %v", config.SpoolDirVariable, cmp.Or(spoolErr, errors.New("the name is empty")))
	case hasSpoolLimit && *spoolMiB < 1:
		return nil, cli.Usagef("--spool-mib must be at least 1")
	case drainErr != nil:
		return nil, cli.Usagef("--drain: want a time such as 25s or 1m, or 0")
	case s.rate < 1:
		return nil, cli.Usagef("--rate must be at least 1")
	case s.memoryMiB < leastMemoryMiB || s.memoryMiB > 1<<20:
		return nil, cli.Usagef("--memory-mib must be from %d to %d", leastMemoryMiB, 1<<20)
	case s.maxTenants < 1:
		return nil, cli.Usagef("--max-tenants must be at least 1")
	case (s.certFile == "") != (s.keyFile == ""):
		return nil, cli.Usagef("--tls-cert and --tls-key go together")
	}
	return s, nil
}

// parseDrain also takes a bare number of seconds, as a pod's grace period is written.
func parseDrain(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	if d, err := time.ParseDuration(strings.ToLower(text)); err == nil && d == 0 {
		return 0, nil
	}
	return config.ParseTime(text)
}

// signals returns those that have a backend.
func (s *settings) signals() []*encode.Signal {
	return slices.DeleteFunc(slices.Clone(encode.Signals), func(signal *encode.Signal) bool {
		return s.endpoint == "" && !config.EndpointInEnv(signal)
	})
}

// checkEndpoint returns an error unless a backend is named, in a form that is not
// ignored. The exporters' default would be the relay itself.
func (s *settings) checkEndpoint() error {
	if s.endpoint != "" {
		return nil
	}
	for _, signal := range encode.Signals {
		if err := config.CheckEndpointInEnv(signal); err != nil {
			return err
		}
	}
	if len(s.signals()) == 0 {
		return errors.New("name the backend with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	return nil
}

// values is a flag that may be repeated, and takes a list separated by commas.
type values []string

func (l *values) String() string { return strings.Join(*l, ",") }

func (l *values) Set(text string) error {
	*l = append(*l, setting.List(text)...)
	return nil
}
