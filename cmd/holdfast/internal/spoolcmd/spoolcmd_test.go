package spoolcmd_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

var born = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

// A program writes to one signal's directory, as an exporter does.
type program struct {
	*spool.Spool
	t       *testing.T
	codec   spool.Codec
	batches uint64
}

func start(t *testing.T, dir string, shared bool, mark byte) *program {
	s, _, err := spool.Open(spool.Config{
		Path: dir, Shared: shared, Identity: spool.Identity{Mark: spool.Mark{mark}}, SegmentBytes: 1 << 20, RejectedBytes: 1 << 20, Warn: func(_ string, err error) { t.Log(err) },
	})
	check.NoError(t, err)
	p := &program{Spool: s, t: t}
	t.Cleanup(p.exit)
	return p
}

func (p *program) exit() {
	if p.Spool != nil {
		check.NoError(p.t, p.Close(context.Background()))
		p.Spool = nil
	}
}

func (p *program) pack(request []byte, items int) (spool.Batch, []byte) {
	p.batches++
	return spool.Batch{ID: p.batches, Born: born.Add(time.Duration(p.batches) * time.Hour), Items: items, Size: len(request)}, p.codec.Compress(request)
}

func (p *program) write(request []byte, items int) *spool.Record {
	batch, packed := p.pack(request, items)
	r, err := p.Append(batch, nil, packed)
	check.NoError(p.t, err)
	return r
}

func (p *program) spool(names ...string) *spool.Record { return p.write(spans(names), len(names)) }

func (p *program) reject(reason string, names ...string) {
	batch, packed := p.pack(spans(names), len(names))
	check.NoError(p.t, p.SetAside(batch, reason, packed))
}

func spans(names []string) []byte {
	data := ptrace.NewTraces()
	list := data.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for _, name := range names {
		list.AppendEmpty().SetName(name)
	}
	request, _ := new(ptrace.ProtoMarshaler).MarshalTraces(data)
	return request
}

func namesIn(data ptrace.Traces) (names []string) {
	for _, resource := range data.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				names = append(names, span.Name())
			}
		}
	}
	return names
}

// leftBehind returns a spool with a batch of one span for each name.
func leftBehind(t *testing.T, names ...string) string {
	dir := t.TempDir()
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	for _, name := range names {
		p.spool(name)
	}
	p.exit()
	return dir
}

func printed(t *testing.T, r clitest.Result) (names []string) {
	t.Helper()
	for line := range strings.Lines(r.Stdout) {
		data, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(line))
		check.NoError(t, err)
		names = append(names, namesIn(data)...)
	}
	return names
}

func cat(t *testing.T, args ...string) []string {
	t.Helper()
	return printed(t, clitest.Run(t, append([]string{"spool", "cat"}, args...)...).Exits(0))
}

func send(t *testing.T, c *otlptest.Collector, args ...string) clitest.Result {
	return clitest.Run(t, append([]string{"spool", "send", "--endpoint", c.URL()}, args...)...)
}

func accepted(c *otlptest.Collector) (names []string) {
	for _, r := range c.Requests() {
		if r.Accepted {
			names = append(names, namesIn(r.Traces)...)
		}
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == telemetry.CanaryName })
}

func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func glob(t *testing.T, parts ...string) []string {
	paths, err := filepath.Glob(filepath.Join(parts...))
	check.NoError(t, err)
	return paths
}

func eachMode(t *testing.T, test func(t *testing.T, shared bool)) {
	t.Run("exclusive", func(t *testing.T) { test(t, false) })
	t.Run("shared", func(t *testing.T) { test(t, true) })
}

func TestLsAndCatReadALiveSpoolAndChangeNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, shared bool) {
		dir := t.TempDir()
		p := start(t, filepath.Join(dir, "traces"), shared, 1)
		first := p.spool("done", "a")
		p.spool("b", "c")
		p.reject("HTTP 400: no", "x", "y")
		p.Finish(first, spool.Range{Lo: 0, Hi: 1})
		check.NoError(t, p.Save(t.Context()))
		before := snapshot(t, dir)

		check.Equal(t, "waiting", cat(t, dir), []string{"a", "b", "c"})
		check.Equal(t, "rejected", cat(t, dir, "-rejected"), []string{"x", "y"})
		clitest.Run(t, "spool", "ls", dir).Exits(0).Prints("traces  waiting   3", "years ago", "2 spans: HTTP 400: no")
		clitest.Run(t, "spool", "ls", "--rejected", dir).Exits(0).Hides("waiting")
		var got map[string][]map[string]any
		check.NoError(t, json.Unmarshal([]byte(clitest.Run(t, "spool", "ls", dir, "--json").Exits(0).Stdout), &got))
		resolved, err := filepath.EvalSymlinks(dir)
		check.NoError(t, err)
		check.Equal(t, "JSON", got, map[string][]map[string]any{"queues": {{
			"signal": "traces", "state": "waiting", "mark": "010000000000", "directory": filepath.Join(resolved, "traces"),
			"batches": 2.0, "items": 3.0, "bytes": float64(len(spans([]string{"done", "a"})) + len(spans([]string{"b", "c"}))),
			"oldest": "2020-01-02T04:04:05Z", "newest": "2020-01-02T05:04:05Z",
		}, {
			"signal": "traces", "state": "rejected", "mark": "010000000000", "directory": filepath.Join(resolved, "traces", "rejected"),
			"batches": 1.0, "items": 2.0, "bytes": float64(len(spans([]string{"x", "y"}))),
			"oldest": "2020-01-02T06:04:05Z", "newest": "2020-01-02T06:04:05Z",
			"reasons": []any{map[string]any{"reason": "HTTP 400: no", "items": 2.0}},
		}}})
		check.Equal(t, "files", snapshot(t, dir), before)
	})
}

func TestStoredFormatsAreReadAndSentWhole(t *testing.T) {
	for _, sample := range []string{"spool-v1", "spool-v2"} {
		t.Run(sample, func(t *testing.T) {
			copyOf := func() string {
				dir := t.TempDir()
				check.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("../../../../transport/otlp/testdata", sample))))
				return dir
			}
			dir := copyOf()
			before := snapshot(t, dir)
			var listed struct {
				Queues []struct {
					State          string
					Items, Batches int64
				}
			}
			check.NoError(t, json.Unmarshal([]byte(clitest.Run(t, "spool", "ls", "--json", dir).Exits(0).Stdout), &listed))
			var items, batches int64
			for _, q := range listed.Queues {
				if q.State == "waiting" {
					items, batches = items+q.Items, batches+q.Batches
				}
			}
			lines := clitest.Run(t, "spool", "cat", dir).Exits(0).Prints("resourceSpans", "resourceMetrics", "resourceLogs").Stdout
			check.Equal(t, "lines", int64(strings.Count(lines, "\n")), batches)
			check.Equal(t, "files", snapshot(t, dir), before)

			for _, protocol := range []string{"http/protobuf", "http/json", "grpc"} {
				t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
				c, dir := clitest.Collector(t), copyOf()
				send(t, c, dir).Exits(0)
				check.Equal(t, "items", c.Items(), items)
				check.Equal(t, "files of batches", glob(t, dir, "*", "*.v[12]*"), nil)
				send(t, c, dir).Exits(0).Prints("Nothing to send")
			}
		})
	}
}

func TestDirAsPeopleGiveIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs") // a spool, not a signal's directory
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	p.spool("a")
	p.reject("no", "x")
	for _, typed := range []string{dir + "/", " " + dir + " ", dir + "/traces", dir + "/traces/", dir + "/traces/.."} {
		check.Equal(t, typed, cat(t, typed), []string{"a"})
	}
	check.Equal(t, "the rejected directory", cat(t, dir+"/traces/rejected"), []string{"x"})
	check.Equal(t, "another signal", cat(t, "--signal", "Metrics, log", dir), nil)
	t.Chdir(filepath.Join(dir, "traces"))
	check.Equal(t, "the working directory", cat(t, "--", "."), []string{"a"})

	clitest.Run(t, "spool", "ls").Exits(2).Complains("DIR is missing")
	clitest.Run(t, "spool", "ls", dir, dir).Exits(2).Complains("unexpected argument")
	clitest.Run(t, "spool", dir).Exits(2).Complains("ls, cat, send")
	clitest.Run(t, "spool", "ls", dir, "--mark", "me").Exits(2).Complains("12 hexadecimal digits")
	clitest.Run(t, "spool", "ls", dir+"/nowhere").Exits(1).Complains("nowhere")
	clitest.Run(t, "spool", "ls", dir+"/traces/lock").Exits(1).Complains("is a file")
	clitest.Run(t, "spool", "ls", t.TempDir()).Exits(1).Complains("is not a spool")
	clitest.Run(t, "spool", "ls", "--json", leftBehind(t)).Exits(0).Prints(`"queues": []`)
}

func TestStoredTextStaysText(t *testing.T) {
	const nasty = "a\x1b[2J\u009b\x7f\u202e\U000e0001\nb"
	dir := t.TempDir()
	start(t, filepath.Join(dir, "traces"), false, 1).reject(nasty, nasty)
	for _, args := range [][]string{{"ls"}, {"ls", "--json"}, {"cat", "--rejected"}} {
		clitest.Run(t, slices.Concat([]string{"spool"}, args, []string{dir})...).Exits(0).Hides("\x1b", "\u009b", "\x7f", "\u202e", "\U000e0001", "\nb")
	}
	var line struct {
		ResourceSpans []struct {
			ScopeSpans []struct{ Spans []struct{ Name string } }
		}
	}
	check.NoError(t, json.Unmarshal([]byte(clitest.Run(t, "spool", "cat", "--rejected", dir).Stdout), &line))
	check.Equal(t, "name", line.ResourceSpans[0].ScopeSpans[0].Spans[0].Name, nasty)
}

func TestReasonsAreBounded(t *testing.T) {
	dir := t.TempDir()
	p := start(t, filepath.Join(dir, "traces"), false, 1)
	for i := range 25 {
		p.reject(fmt.Sprint("reason ", i), "x")
	}
	clitest.Run(t, "spool", "ls", dir).Exits(0).Prints("reason 9", "15 spans: other reasons").Hides("reason 10")
}

func TestDamageIsReportedAndKept(t *testing.T) {
	for name, damage := range map[string]func(content []byte, last int) []byte{
		"header": func(content []byte, last int) []byte { content[last+10]++; return content },
		"body":   func(content []byte, last int) []byte { content[last+55]++; return content },
		"cut":    func(content []byte, last int) []byte { return content[:last+55] },
	} {
		t.Run(name, func(t *testing.T) {
			dir, c := leftBehind(t, "a", "b", "c"), clitest.Collector(t)
			path := glob(t, dir, "traces", "*.v2")[0]
			content := snapshot(t, dir)[path]
			check.NoError(t, os.WriteFile(path, damage([]byte(content), strings.LastIndex(content, "HFR2")), 0o600))
			check.NoError(t, os.Chtimes(path, born, born))

			check.Equal(t, "printed", printed(t, clitest.Run(t, "spool", "cat", dir).Exits(1).Complains("damaged")), []string{"a", "b"})
			for range 2 {
				send(t, c, dir).Exits(1).Complains("damaged")
			}
			check.Equal(t, "delivered", accepted(c), []string{"a", "b"})
			check.Equal(t, "the file", glob(t, dir, "traces", "*.v2"), []string{path})
		})
	}
}

func TestFilesOfALaterReleaseAreNotPassedOver(t *testing.T) {
	dir := leftBehind(t)
	check.NoError(t, os.WriteFile(filepath.Join(dir, "traces", ".DS_Store"), nil, 0o600))
	clitest.Run(t, "spool", "ls", dir).Exits(0).Prints("No data")
	check.NoError(t, os.WriteFile(filepath.Join(dir, "traces", "1.v3"), nil, 0o600))
	clitest.Run(t, "spool", "ls", dir).Exits(1).Complains("1.v3", "newer format")
	send(t, clitest.Collector(t), dir).Exits(1).Complains("1.v3")
}
