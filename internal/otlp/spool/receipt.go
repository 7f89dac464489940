package spool

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A receipt is an empty file in the place of a rejected segment whose items have all been
// sent. Without it, a running exporter could not tell that from a deletion.
const (
	receiptSuffix = ".sent"
	// receiptAge is far longer than an exporter takes to look.
	receiptAge = 10 * time.Minute
)

// leavingReceipts is the disk of a Claim on rejected batches, which removes a segment only
// when all of it is sent.
type leavingReceipts struct{ OS }

func (d leavingReceipts) Remove(path string) error {
	if strings.HasSuffix(path, segmentSuffix) {
		_ = d.Create(path+receiptSuffix, nil) // a full disk must not keep the segment
	}
	return d.OS.Remove(path)
}

func hasReceipt(dir, base string) bool {
	_, err := os.Stat(filepath.Join(dir, base+receiptSuffix))
	return err == nil
}

// RemoveOldReceipts is for a spool at path that no Tally follows.
func RemoveOldReceipts(path string) {
	files, _ := list(RejectedPath(path)) // or the next call does
	removeOldReceipts(RejectedPath(path), files)
}

func removeOldReceipts(dir string, files []file) {
	for _, f := range files {
		if base, ok := strings.CutSuffix(f.Name(), receiptSuffix); !ok || !parseBase(base).holdsBatches() {
			continue
		}
		if info, err := f.Info(); err == nil && time.Since(info.ModTime()) > receiptAge {
			_ = os.Remove(filepath.Join(dir, f.Name())) // or the next call does
		}
	}
}
