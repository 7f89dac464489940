// Package install_test installs holdfast as a new user would, outside the checkout,
// and then uses the library and the command.
package install_test

import (
	"bufio"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const module = "github.com/holdfast/holdfast"

var relayAddress = regexp.MustCompile(`listen=(\S+)`)

// TestInstalling runs the commands that the README gives under Install.
func TestInstalling(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	check.NoError(t, err)
	here := shell{T: t, dir: checkout}
	// Unlike "go mod download", this also fetches what the dependencies' tests import,
	// which a user's "go mod tidy" asks for.
	here.run("go", "mod", "tidy", "-diff")
	dependencies := proxyOf(here.run("go", "env", "GOMODCACHE"))
	repository := snapshot(t, checkout)
	version, zips := publish(t, repository)

	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	check.NoError(t, err)
	commands := func(pattern string) string {
		found := regexp.MustCompile("(?s)\n## Install\n.*?" + pattern).FindSubmatch(readme)
		if found == nil {
			t.Fatalf("the README has no %s under Install", pattern)
		}
		return string(found[1])
	}
	const placeholder = "/path/to/holdfast"
	pointAtGit, install := commands("```sh\n(.*?)go get "), commands("(go get .*?)```")
	installHere, replace := commands("`(go install \\./.*?)`"), commands("`(go mod edit .*?)`")

	t.Run("from a git URL", func(t *testing.T) {
		u := newUser(t, dependencies)
		u.run("sh", "-ec", strings.ReplaceAll(pointAtGit, "file://"+placeholder, repository)+install)
		u.useTheLibrary(version)
		u.useTheCommand(version)
	})

	t.Run("from a module zip", func(t *testing.T) {
		u := newUser(t, zips+","+dependencies, "GOVCS=*:off")
		u.run("sh", "-ec", strings.ReplaceAll(install, "@main", "@"+version))
		u.useTheLibrary(version)
		u.useTheCommand(version)
	})

	t.Run("from a checkout", func(t *testing.T) {
		u := newUser(t, dependencies, "CHECKOUT="+checkout)
		u.run("sh", "-ec", strings.ReplaceAll(replace, placeholder, `"$CHECKOUT"`))
		u.useTheLibrary("v0.0.0-devel")
		u.useStart(here)
		u.run("sh", "-ec", `cd "$CHECKOUT"; `+installHere)
		u.mustHave(u.run(filepath.Join(u.home, "holdfast"), "version"), "holdfast ")
	})
}

// snapshot returns the URL of a repository with the checkout's files as they are
// now, committed or not.
func snapshot(t *testing.T, checkout string) string {
	dir := t.TempDir()
	shell{T: t}.run("git", "init", "--quiet", "--bare", "--initial-branch=main", dir)
	s := shell{t, checkout, []string{"GIT_DIR=" + dir, "GIT_WORK_TREE=" + checkout, "GIT_CONFIG_GLOBAL=" + os.DevNull}}
	s.run("git", "add", "--all")
	s.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--message=snapshot")
	return fileURL(dir)
}

// publish returns the repository's version, and a GOPROXY that has only its zip.
func publish(t *testing.T, repository string) (version, proxy string) {
	u := newUser(t, "off", "GOPRIVATE="+module)
	u.run("git", "config", "--global", "url."+repository+".insteadOf", "https://"+module)
	version = u.run("go", "list", "-m", "-f", "{{.Version}}", module+"@main")
	u.run("go", "mod", "download", module+"@"+version)
	return version, proxyOf(u.run("go", "env", "GOMODCACHE"))
}

// A user has a module with the README's program, and a home with nothing installed.
type user struct {
	shell
	home string
}

// newUser returns a user whose proxies and repositories are all on disk, so that
// the test needs no network.
func newUser(t *testing.T, proxy string, env ...string) user {
	home := t.TempDir()
	u := user{shell{t, t.TempDir(), append([]string{
		"GOPROXY=" + proxy, "GOMODCACHE=" + filepath.Join(home, "mod"), "GOBIN=" + home,
		"GOENV=off", "GOPRIVATE=", "GONOPROXY=", "GOSUMDB=off", "GOWORK=off", "GOTOOLCHAIN=local",
		// With -trimpath, users share the build cache.
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false",
		"GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"), "GIT_ALLOW_PROTOCOL=file",
	}, env...)}, home}
	u.run("go", "mod", "init", "shop")
	check.NoError(t, os.CopyFS(u.dir, os.DirFS("testdata/shop")))
	return u
}

// useTheLibrary builds the README's program, and has it send to a backend that
// fails once.
func (u user) useTheLibrary(version string) {
	u.run("go", "install", ".")
	backend := startBackend(u.T)
	backend.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting up"))
	u.mustHave(u.runShop(backend.URL()), "<title>", `"recovered"`)
	agent := requestWithTheSpan(u.T, backend).Header.Get("User-Agent")
	check.Equal(u, "User-Agent", agent, "holdfast OTLP Exporter Go/"+strings.TrimPrefix(version, "v"))
}

// useStart builds a service with contrib's instrumentation, at the versions that the
// checkout tests with, and has it send to a backend that fails at first.
func (u user) useStart(checkout shell) {
	check.NoError(u, os.CopyFS(filepath.Join(u.dir, "service"), os.DirFS("testdata/service")))
	for _, contrib := range []string{"bridges/otelslog", "instrumentation/net/http/otelhttp"} {
		version := checkout.run("go", "-C", "integration", "list", "-m", "-f", "{{.Path}}@{{.Version}}", "go.opentelemetry.io/contrib/"+contrib)
		u.run("go", "mod", "edit", "-require", version)
	}
	u.run("go", "install", "-mod=mod", "./service")

	backend := startBackend(u.T)
	backend.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting up"))
	u.env = append(slices.Clip(u.env), "OTEL_EXPORTER_OTLP_ENDPOINT="+backend.URL(), `OTEL_SERVICE_NAME="till"`, "OTEL_CONFIG_FILE=otel.yaml")
	out, err := u.command(u.Context(), filepath.Join(u.home, "service")).CombinedOutput()
	check.NoError(u, err)
	u.mustHave(string(out), "OTEL_CONFIG_FILE is ignored", "otlp.export.traces", "otlp.export.metrics", "otlp.export.logs")

	var metrics []string
	traceOf, services := map[string]pcommon.TraceID{}, map[string]bool{}
	for _, request := range backend.Requests() {
		if !request.Accepted {
			continue
		}
		for _, resource := range request.Traces.ResourceSpans().All() {
			name, _ := resource.Resource().Attributes().Get("service.name")
			for _, scope := range resource.ScopeSpans().All() {
				if strings.HasSuffix(scope.Scope().Name(), "otelhttp") {
					for _, span := range scope.Spans().All() {
						traceOf[span.Kind().String()], services[name.Str()] = span.TraceID(), true
					}
				}
			}
		}
		for _, resource := range request.Logs.ResourceLogs().All() {
			for _, scope := range resource.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					traceOf[record.Body().AsString()] = record.TraceID()
				}
			}
		}
		for _, resource := range request.Metrics.ResourceMetrics().All() {
			for _, scope := range resource.ScopeMetrics().All() {
				for _, metric := range scope.Metrics().All() {
					metrics = append(metrics, metric.Name())
				}
			}
		}
	}
	trace := traceOf["Client"]
	check.Equal(u, "traces of the spans and records", traceOf, map[string]pcommon.TraceID{"Client": trace, "Server": trace, "order placed": trace})
	check.Equal(u, "services", services, map[string]bool{"till": true})
	u.mustHave(strings.Join(metrics, " "), "http.server.request.duration", "http.client.request.duration")
}

// useTheCommand relays the program's span during an outage, kills the relay, and
// then delivers its spool.
func (u user) useTheCommand(version string) {
	holdfast, spool := filepath.Join(u.home, "holdfast"), filepath.Join(u.home, "spool")
	u.mustHave(u.run(holdfast, "version"), "holdfast "+version+" ")

	backend := startBackend(u.T)
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "down"))
	relay, kill := u.startRelay(holdfast, "relay", "--listen=0", "--grpc=off", "--page=off", "--spool", spool, "--endpoint", backend.URL())
	defer kill()
	u.runShop(relay)
	kill()
	u.mustHave(u.run(holdfast, "spool", "ls", spool), "traces", "waiting")
	u.mustHave(u.run(holdfast, "spool", "cat", spool), `"checkout"`)

	backend = startBackend(u.T)
	u.mustHave(u.run(holdfast, "check", "--endpoint", backend.URL()), backend.URL()+"/v1/traces")
	u.run(holdfast, "spool", "send", "--endpoint", backend.URL(), spool)
	requestWithTheSpan(u.T, backend)
	check.Equal(u, "what is left in the spool", u.run(holdfast, "spool", "cat", spool), "")
}

func (u user) runShop(endpoint string) string {
	u.env = append(slices.Clip(u.env), "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint)
	return u.run(filepath.Join(u.home, "shop"))
}

func (u user) startRelay(args ...string) (url string, kill func()) {
	ctx, cancel := context.WithCancel(u.Context())
	cmd := u.command(ctx, args...)
	kill = func() {
		cancel()
		_ = cmd.Wait() // it reports the kill
	}
	log, err := cmd.StderrPipe()
	check.NoError(u, err)
	check.NoError(u, cmd.Start())
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if found := relayAddress.FindStringSubmatch(lines.Text()); found != nil {
			return found[1], kill
		}
		u.Log(lines.Text())
	}
	kill()
	u.Fatal("the relay did not start")
	return "", nil
}

func startBackend(t *testing.T) *otlptest.Collector {
	backend, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(backend.Stop)
	return backend
}

// requestWithTheSpan returns the accepted request that has the program's span.
func requestWithTheSpan(t *testing.T, backend *otlptest.Collector) otlptest.Request {
	t.Helper()
	for _, request := range backend.Requests() {
		for _, resource := range request.Traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				if request.Accepted && scope.Scope().Name() == "shop" && scope.Spans().At(0).Name() == "checkout" {
					return request
				}
			}
		}
	}
	t.Fatal("the program's span did not arrive")
	return otlptest.Request{}
}

// shell runs commands in one directory, with extra variables.
type shell struct {
	*testing.T
	dir string
	env []string
}

// command leaves out any variables that would send data elsewhere.
func (s shell) command(ctx context.Context, args ...string) *exec.Cmd {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "OTEL_") || strings.HasPrefix(v, "HOLDFAST_")
	})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(inherited, s.env)
	return cmd
}

func (s shell) run(args ...string) string {
	s.Helper()
	var stderr strings.Builder
	cmd := s.command(s.Context(), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) mustHave(output string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			s.Errorf("no %q in:\n%s", part, output)
		}
	}
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// proxyOf returns a GOPROXY that serves what a module cache has downloaded.
func proxyOf(cache string) string { return fileURL(filepath.Join(cache, "cache", "download")) }
