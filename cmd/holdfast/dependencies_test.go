package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const module = "github.com/holdfast/holdfast/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	check.NoError(t, err)
	return strings.Fields(string(out))
}

func TestNoLibraryLinksWhatOnlyTheCommandNeeds(t *testing.T) {
	libraries := slices.DeleteFunc(goList(t, module+"resilience/...", module+"telemetry/...", module+"transport/..."), func(pkg string) bool {
		return strings.Contains(pkg, "/internal/")
	})
	ofLibraries, ofCommand := goList(t, append([]string{"-deps"}, libraries...)...), goList(t, "-deps", module+"cmd/holdfast")
	for _, pkg := range []string{
		module + "cmd/holdfast/internal/cli", "github.com/schollz/progressbar/v3", "golang.org/x/term", "github.com/klauspost/compress/s2",
		module + "cmd/holdfast/internal/relay", "github.com/prometheus/client_golang/prometheus", "go.opentelemetry.io/otel/exporters/prometheus",
	} {
		check.Equal(t, "the command links "+pkg, slices.Contains(ofCommand, pkg), true)
		check.Equal(t, "a library links "+pkg, slices.Contains(ofLibraries, pkg), false)
	}
}
