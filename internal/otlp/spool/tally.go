package spool

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/telemetry"
)

// A Tally follows what one signal's spool has set aside, whoever wrote it, and what
// becomes of that. It reads only the files that have changed. The zero value is ready,
// and is safe for concurrent use.
type Tally struct {
	mu    sync.Mutex
	files map[string]*talliedFile // by base
	// gone has the counts of the items that have left.
	gone telemetry.SetAside
}

type talliedFile struct {
	// read is the version that the counts are of, or zero if it must be read again.
	read version
	mark string
	// own says that this process wrote it.
	own         bool
	items, sent int64
	reasons     ledger.Losses
}

func (f *talliedFile) add(b Batch, items int, reason string) {
	f.items += int64(items)
	f.reasons.Add(ledger.Total{Loss: telemetry.Loss{Items: int64(items), Rejected: true, Message: reason, First: b.Born, Last: b.Born}})
}

// wrote notes a batch that this process has set aside.
func (t *Tally) wrote(s *Segment, b Batch, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.file(s.base)
	f.own, f.read, f.mark = true, version{}, s.dir.identity.Mark.String()
	f.add(b, b.Items, reason)
}

func (t *Tally) file(base string) *talliedFile {
	if t.files == nil {
		t.files = map[string]*talliedFile{}
	}
	if t.files[base] == nil {
		t.files[base] = new(talliedFile)
	}
	return t.files[base]
}

// Update looks at the spool at path. It takes no lock, and deletes only old receipts.
func (t *Tally) Update(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir := RejectedPath(path)
	files, err := list(dir)
	if ignoreGone(err) != nil { // there is no directory until something is rejected
		return
	}
	progress, missing := progressSizes(files), maps.Clone(t.files)
	for _, f := range files {
		if f.holdsBatches() {
			delete(missing, f.base)
			t.read(dir, f, versionOf(f, progress))
		}
	}
	for base, f := range missing {
		if hasReceipt(dir, base) {
			t.countSent(f, f.items)
		} else {
			t.gone.Deleted += f.items
		}
		delete(t.files, base)
	}
	removeOldReceipts(dir, files)
}

// read leaves the counts as they are if the disk fails, or the file has gone.
func (t *Tally) read(dir string, f file, v version) {
	before := t.files[f.base]
	if before != nil && before.read == v {
		return
	}
	now, segment, failed := talliedFile{read: v, mark: f.mark}, readOnly(dir, f), false
	gone, _ := walkFile(segment, f, func(e *Entry, err error) bool {
		if err == nil {
			var labels Labels
			labels, err = e.Labels()
			now.add(e.Batch, e.Left.Hi-e.Left.Lo, labels[ReasonLabel])
		}
		_, failed = errors.AsType[*fs.PathError](err) // unlike damage, this may pass
		return !failed
	})
	if gone || failed {
		return
	}
	now.sent = int64(segment.done.Items())
	if before != nil {
		now.own = before.own
		t.countSent(before, max(now.sent-before.sent, 0))
	}
	*t.file(f.base) = now
}

func (t *Tally) countSent(f *talliedFile, items int64) {
	if f.own {
		t.gone.Sent += items
	} else {
		t.gone.SentOfOthers += items
	}
}

// Describe returns what is known of the spool at path. It waits for an Update in progress.
func (t *Tally) Describe(path string) telemetry.SetAside {
	t.mu.Lock()
	defer t.mu.Unlock()
	all, reasons, items := t.gone, map[string]ledger.Losses{}, map[string]int64{}
	for _, base := range slices.Sorted(maps.Keys(t.files)) {
		if f := t.files[base]; f.items > 0 {
			sum := reasons[f.mark]
			sum.AddAll(f.reasons)
			reasons[f.mark], items[f.mark], all.Items = sum, items[f.mark]+f.items, all.Items+f.items
		}
	}
	if all.Items == 0 {
		return all
	}
	all.Dir, all.Contents = filepath.Dir(path), new(telemetry.SetAsideContents) // without the signal
	for _, mark := range slices.Sorted(maps.Keys(items)) {
		data := telemetry.SetAsideData{Mark: mark, Items: items[mark], Reasons: reasons[mark].Describe().ByReason}
		slices.SortStableFunc(data.Reasons, func(a, b telemetry.Loss) int { return cmp.Compare(b.Items, a.Items) })
		all.Contents.ByMark = append(all.Contents.ByMark, data)
	}
	return all
}
