package spoolcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/tenantdir"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/setting"
)

// locate returns the queues of waiting data under dir, which is a spool or any of
// the directories in one. It also says if that is one of rejected data.
func locate(dir string, out *output) (queues []queue, rejected bool, err error) {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) { // earlier releases kept a name's quotes and ~
		if dir, err = setting.Path(dir); err == nil {
			info, err = os.Stat(dir)
		}
	}
	if err != nil {
		return nil, false, err
	}
	if !info.IsDir() {
		return nil, false, fmt.Errorf("%s is a file; give the spool's directory", dir)
	}
	// The names above dir tell its signal and its tenant, and a link may hide them.
	typed, err := filepath.Abs(dir)
	if err != nil {
		return nil, false, err
	}
	resolved, err := filepath.EvalSymlinks(typed)
	if err != nil {
		return nil, false, err
	}
	for _, path := range slices.Compact([]string{resolved, typed}) {
		queues, rejected = queuesAt(path, out)
		if len(queues) > 0 {
			return queues, rejected, nil
		}
	}
	return nil, false, fmt.Errorf("%s is not a spool: it has no directory named traces, metrics or logs, and is not one", dir)
}

func queuesAt(path string, out *output) (queues []queue, rejected bool) {
	// What is inside comes first, since a whole spool may well be named "logs".
	queues = append(signalsIn(path, out), tenantsIn(filepath.Join(path, tenantdir.Parent), out)...)
	if len(queues) > 0 {
		return queues, false
	}
	if filepath.Base(path) == tenantdir.Parent {
		return tenantsIn(path, out), false
	}
	if parent := filepath.Dir(path); strings.EqualFold(path, spool.RejectedPath(parent)) {
		path, rejected = parent, true
	}
	return slices.DeleteFunc(signalsIn(filepath.Dir(path), out), func(q queue) bool { return !strings.EqualFold(q.dir, path) }), rejected
}

func signalsIn(root string, out *output) (queues []queue) {
	var t tenant
	if filepath.Base(filepath.Dir(root)) == tenantdir.Parent {
		t, _ = tenantdir.Parse(filepath.Base(root)) // or it is an ordinary spool in a directory of that name
	}
	for _, signal := range new(cli.Signals).Chosen() {
		dir := filepath.Join(root, signal.Name)
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			queues = append(queues, queue{dir: dir, signal: signal, tenant: t})
		} else if errors.Is(err, fs.ErrPermission) {
			out.problem(err)
		}
	}
	return queues
}

func tenantsIn(dir string, out *output) (queues []queue) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		out.problem(err)
	}
	for _, entry := range entries {
		root := filepath.Join(dir, entry.Name())
		found := signalsIn(root, out)
		if len(found) > 0 && found[0].tenant == nil {
			out.problem(fmt.Errorf("%s is left out, because its name is not a tenant's headers", root))
			continue
		}
		queues = append(queues, found...)
	}
	return queues
}
