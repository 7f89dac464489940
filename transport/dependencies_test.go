package transport_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const module = "github.com/holdfast/holdfast/"

// heavy lists what a program that only retries or serves must not have to link.
var heavy = []string{
	"go.opentelemetry.io/otel/sdk",
	"go.opentelemetry.io/collector/pdata",
	"google.golang.org/grpc",
}

// heavyDependencies returns the entries of heavy that pkg links, directly or not.
func heavyDependencies(t *testing.T, pkg string) (linked []string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", module+pkg)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	deps := strings.Fields(string(out))
	for _, root := range heavy {
		if slices.ContainsFunc(deps, func(dep string) bool { return strings.HasPrefix(dep+"/", root+"/") }) {
			linked = append(linked, root)
		}
	}
	return linked
}

func TestLightPackagesLinkNoSDKPdataOrGRPC(t *testing.T) {
	for _, pkg := range []string{"resilience", "transport/tcp", "transport/web"} {
		check.Equal(t, "heavy dependencies of "+pkg, heavyDependencies(t, pkg), nil)
	}
}

// A misspelled or outdated path in heavy would let the test above pass for ever.
func TestEveryHeavyDependencyIsDetected(t *testing.T) {
	check.Equal(t, "heavy dependencies of the transports", heavyDependencies(t, "transport/..."), heavy)
}
