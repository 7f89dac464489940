package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

func compareSizes(out io.Writer) error {
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	table := newTable(out, "size of a minimal program that exports traces over HTTP")
	var first int64
	for i, name := range []string{"official", "holdfast"} {
		binary := filepath.Join(dir, name)
		if output, err := exec.Command("go", "build", "-o", binary, "github.com/holdfast/holdfast/benchmarks/size/"+name).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		info, err := os.Stat(binary)
		if err != nil {
			return err
		}
		if i == 0 {
			first = info.Size()
		}
		fmt.Fprintf(table, "  %s\t%.1f MB\t%.2f×\n", name, float64(info.Size())/1e6, float64(info.Size())/float64(first))
	}
	return table.Flush()
}
