// Package install_test depends on holdfast as a new user would, from an empty
// directory, and runs the README's code.
package install_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const module = "github.com/holdfast/holdfast"

// shell runs commands in one directory, with extra variables.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// proxyOf returns a GOPROXY that serves what a module cache has downloaded.
func proxyOf(cache string) string { return fileURL(filepath.Join(cache, "cache", "download")) }

// newUser has an empty directory and an empty module cache. Every proxy that it
// is given is on disk, so the test needs no network.
func newUser(t *testing.T, proxy string, env ...string) (_ shell, cache string) {
	cache = t.TempDir()
	s := shell{t, t.TempDir(), append(env, "GOPROXY="+proxy, "GOMODCACHE="+cache,
		"GOSUMDB=off", "GOWORK=off", "GOFLAGS=-mod=mod -modcacherw -trimpath -buildvcs=false")}
	s.run("go", "mod", "init", "shop")
	return s, cache
}

func (s shell) runTheReadme(version string) {
	check.NoError(s, os.CopyFS(s.dir, os.DirFS("testdata")))
	collector, err := otlptest.Start()
	check.NoError(s, err)
	defer collector.Stop()
	collector.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting up"))
	s.env = append(s.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL())
	s.run("go", "run", ".")
	delivered := collector.Requests()[1]
	check.Equal(s, "span", delivered.Traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).Name(), "checkout")
	check.Equal(s, "User-Agent", delivered.Header.Get("User-Agent"), "holdfast OTLP Exporter Go/"+strings.TrimPrefix(version, "v"))
}

func TestDependingOnTheModule(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	check.NoError(t, err)
	here := shell{T: t, dir: checkout}
	here.run("go", "mod", "download")
	dependencies := proxyOf(here.run("go", "env", "GOMODCACHE"))

	// A repository of the files as they are now, committed or not.
	repository := t.TempDir()
	here.env = []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + checkout, "GIT_CONFIG_GLOBAL=" + os.DevNull}
	shell{T: t}.run("git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
	here.run("git", "add", "--all")
	here.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--message=snapshot")

	byGit, cache := newUser(t, dependencies, "GOPRIVATE="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+fileURL(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module, "GIT_ALLOW_PROTOCOL=file")
	byGit.run("go", "get", module+"@main")
	version := byGit.run("go", "list", "-m", "-f", "{{.Version}}", module)
	byGit.runTheReadme(version)

	bin := t.TempDir()
	byGit.env = append(byGit.env, "GOBIN="+bin)
	byGit.run("go", "install", module+"/cmd/holdfast@main")
	check.Equal(t, "the command's version", strings.Fields(byGit.run(filepath.Join(bin, "holdfast"), "version"))[1], version)

	// The first user's cache now holds the module's zip.
	byZip, _ := newUser(t, proxyOf(cache)+","+dependencies, "GOPRIVATE=none", "GONOPROXY=none", "GOVCS=*:off")
	byZip.run("go", "get", module+"@"+version)
	byZip.runTheReadme(version)

	byPath, _ := newUser(t, dependencies)
	byPath.run("go", "mod", "edit", "-replace", module+"="+checkout)
	byPath.run("go", "get", module)
	byPath.runTheReadme("0.0.0-devel")
}
