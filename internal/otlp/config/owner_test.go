package config_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

func TestWhichExportersShareTheirSpooledData(t *testing.T) {
	type options = []otlp.Option
	header := func(name, value string) options { return options{otlp.WithHeaders(map[string]string{name: value})} }
	basic := func(pair string) options {
		return header("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	conn := func(target string) options {
		c, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials())) // it never connects
		check.NoError(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return options{otlpgrpc.WithProtocolFromEnv(), otlpgrpc.WithGRPCConn(c)}
	}
	client := func(name string) options { return options{otlp.WithHTTPClient(new(http.Client)), otlp.WithName(name)} }
	sentry := func(key string) options {
		return header("X-Sentry-Auth", "sentry sentry_key="+key+", sentry_version=7")
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	for name, tc := range map[string]struct {
		a, b options
		same bool
	}{
		"one connection's target":      {conn("passthrough:///a"), conn("passthrough:///a"), true},
		"two targets":                  {conn("passthrough:///a"), conn("passthrough:///b"), false},
		"a new name alone":             {nil, options{otlp.WithName("new")}, true},
		"own clients, named alike":     {client("a"), client("a"), true},
		"own clients, named apart":     {client("a"), client("b"), false},
		"a tenant in any header":       {header("X-Customer", "acme"), header("X-Customer", "globex"), false},
		"a token in mid-value":         {sentry("0123456789abcdef"), sentry("fedcba9876543210"), false},
		"users with a short password":  {basic("ann:x"), basic("bob:x"), false},
		"short passwords are left out": {basic("ann:x"), basic("ann:y"), true},
		"and so are short tokens":      {header("X-Api-Key", "abc"), header("X-Api-Key", "xyz"), true},
	} {
		var owners [2]any
		for i, opts := range []options{tc.a, tc.b} {
			s, _, err := config.Load(encode.Traces, append(opts, otlp.WithSharedSpool(t.TempDir())))
			check.NoError(t, err)
			owners[i] = s.Store.Identity.Mark
		}
		check.Equal(t, name, owners[0] == owners[1], tc.same)
	}
}
