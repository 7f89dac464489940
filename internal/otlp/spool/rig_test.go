package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Batch number n has that ID, these items, and a request that n decides.
const itemsPerBatch = 3

var everyItem = Range{0, itemsPerBatch}

func requestOf(n uint64) []byte {
	return fmt.Appendf(nil, "batch %d: %x", n, rand.New(rand.NewPCG(n, 0)).Perm(10+int(n%20)))
}

// A rig is an open spool.
type rig struct {
	*Spool
	t     testing.TB
	codec Codec
	scan  Scan

	mu       sync.Mutex
	warnings []string
}

func openRig(t testing.TB, cfg Config) *rig {
	t.Helper()
	r := &rig{t: t}
	if cfg.SegmentBytes == 0 {
		cfg.SegmentBytes = 1 << 20
	}
	cfg.Warn = func(_ string, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warnings = append(r.warnings, err.Error())
	}
	var err error
	r.Spool, r.scan, err = Open(cfg)
	check.NoError(t, err)
	t.Cleanup(r.kill)
	return r
}

// kill ends the spool as the end of its process would.
func (r *rig) kill() {
	check.NoError(r.t, r.saver.Close(context.Background(), func() error { return nil }))
	check.NoError(r.t, r.syncer.Close(context.Background(), func() error { return nil }))
	r.lock.mu.Lock()
	defer r.lock.mu.Unlock()
	if r.lock.closed = true; r.lock.lock != nil {
		check.NoError(r.t, r.lock.lock.flock.Close())
	}
}

func (r *rig) tryAppend(n uint64) (*Record, error) {
	request := requestOf(n)
	return r.Append(Batch{ID: n, Born: time.Unix(int64(n), 0), Items: itemsPerBatch, Size: len(request)}, nil, r.codec.Compress(request))
}

func (r *rig) append(batches ...uint64) (records []*Record) {
	r.t.Helper()
	for _, n := range batches {
		record, err := r.tryAppend(n)
		check.NoError(r.t, err)
		records = append(records, record)
	}
	return records
}

func (r *rig) warned(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.warnings, func(w string) bool { return strings.Contains(w, text) })
}

// waiting returns how many items of each intact batch wait, and the number of
// other items that the scan says are waiting.
func (r *rig) waiting(scan Scan) (batches map[uint64]int, damaged int) {
	r.t.Helper()
	batches = map[uint64]int{}
	for _, found := range scan.Segments {
		records, err := found.Segment.Records()
		check.NoError(r.t, err)
		damaged += found.Waiting.Items()
		for _, record := range records {
			items := record.Among(found.Waiting).Items()
			request, _, err := record.Read(&r.codec)
			if items == 0 || errors.Is(err, ErrUnreadable) {
				continue
			}
			check.NoError(r.t, err)
			if !bytes.Equal(request, requestOf(record.ID)) || batches[record.ID] > 0 {
				r.t.Fatalf("batch %d is there twice, or holds %q", record.ID, request)
			}
			batches[record.ID], damaged = items, damaged-items
		}
	}
	return batches, damaged
}

func whole(batches ...uint64) map[uint64]int {
	items := map[uint64]int{}
	for _, n := range batches {
		items[n] = itemsPerBatch
	}
	return items
}

func (r *rig) wantWaiting(scan Scan, want map[uint64]int) {
	r.t.Helper()
	got, damaged := r.waiting(scan)
	check.Equal(r.t, "waiting", got, want)
	check.Equal(r.t, "damaged items", damaged, 0)
}

func (r *rig) rescan() Scan {
	r.t.Helper()
	scan, err := r.Scan(true)
	check.NoError(r.t, err)
	return scan
}

func glob(t testing.TB, dir, pattern string) []string {
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	check.NoError(t, err)
	return files
}
