// Package clitest runs the holdfast command inside a test.
package clitest

import (
	"context"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/command"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// Main is a TestMain. It keeps the machine's own endpoints and proxies from the
// tests, and fails them if they leave a goroutine.
func Main(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if upper := strings.ToUpper(name); strings.HasPrefix(upper, "OTEL_") || strings.HasPrefix(upper, "HOLDFAST_") || strings.HasSuffix(upper, "_PROXY") {
			_ = os.Unsetenv(name) // it fails only for a name that is malformed
		}
	}
	goleak.VerifyTestMain(m)
}

// Collector starts a collector that lasts as long as the test.
func Collector(t *testing.T, opts ...otlptest.Option) *otlptest.Collector {
	t.Helper()
	c, err := otlptest.Start(opts...)
	check.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// A Result is what a run of the command did. Its methods check that.
type Result struct {
	t              *testing.T
	Status         int
	Stdout, Stderr string
}

// Run runs the command. It sets global state, so its tests cannot be parallel.
func Run(t *testing.T, args ...string) Result { return RunContext(t.Context(), t, args...) }

// RunContext is Run, with the end of ctx for a signal.
func RunContext(ctx context.Context, t *testing.T, args ...string) Result {
	var stdout, stderr strings.Builder
	status := command.Main(ctx, args, &stdout, &stderr)
	return Result{t, status, stdout.String(), stderr.String()}
}

// Exits checks the exit status.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Errorf("exit status %d, want %d\n%s%s", r.Status, status, r.Stdout, r.Stderr)
	}
	return r
}

// Prints checks that standard output has every part.
func (r Result) Prints(parts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stdout, true, parts)
}

// Complains checks that standard error has every part.
func (r Result) Complains(parts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stderr, true, parts)
}

// Hides checks that neither stream has any of the parts.
func (r Result) Hides(parts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stdout+r.Stderr, false, parts)
}

func (r Result) expect(output string, want bool, parts []string) Result {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) != want {
			r.t.Errorf("the output has %q: %v, want %v\n%s%s", part, !want, want, r.Stdout, r.Stderr)
		}
	}
	return r
}
