package otlp_test

import (
	"errors"
	"go/build"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const module = "github.com/holdfast/holdfast/"

// order lists the directories of internal/otlp. A package imports only from its own
// directory and from later ones.
var order = strings.Fields(`
	traceclient exporter config
	batcher unfinished receive
	delivery flush
	schedule
	backend
	httpwire grpcwire grpccompress wire
	journal store spool
	observe ledger
	decode encode
	selftrace spare worker
`)

// imports returns what each package under the directories imports, outside its tests.
// All names are relative to the module.
func imports(t *testing.T, dirs ...string) map[string][]string {
	t.Helper()
	const root = "../../"
	all := map[string][]string{}
	for _, dir := range dirs {
		check.NoError(t, fs.WalkDir(os.DirFS(root), dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			pkg, err := build.ImportDir(root+path, 0)
			if _, empty := errors.AsType[*build.NoGoError](err); empty {
				return nil
			}
			for _, name := range pkg.Imports {
				all[path] = append(all[path], strings.TrimPrefix(name, module))
			}
			return err
		}))
	}
	return all
}

func TestImportsPointOneWay(t *testing.T) {
	place := func(pkg string) int {
		dir, _, _ := strings.Cut(strings.TrimPrefix(pkg, "internal/otlp/"), "/")
		return slices.Index(order, dir)
	}
	for pkg, imported := range imports(t, "internal/otlp") {
		if place(pkg) < 0 {
			t.Errorf("%s has no place in the order", pkg)
		}
		for _, other := range imported {
			if strings.HasPrefix(other, "internal/otlp/") && place(other) < place(pkg) {
				t.Errorf("%s imports %s, which comes before it", pkg, other)
			}
		}
	}
}

func TestNoInternalPackageImportsThePublicExporters(t *testing.T) {
	for pkg, imported := range imports(t, "internal", "cmd") {
		for _, public := range []string{"transport/otlp", "transport/otlp/otlpgrpc", "transport/otlp/official"} {
			if slices.Contains(imported, public) {
				t.Errorf("%s imports %s", pkg, public)
			}
		}
	}
}
