// Package spool keeps batches on disk, in append-only segments of compressed,
// checksummed records. It does not know what they hold, and package store decides
// what is written and when it is finished.
//
// docs/reference/spool-format.md gives the whole format: the names of the files, their
// bytes, and the locks. In short:
//
//   - A segment is a file of records, one for each batch. Its footer, the seal, sums
//     them up.
//   - An item is finished once it is delivered or lost. A segment's progress file lists
//     those that are, and both files are removed when all are.
//   - Compacting a segment replaces it by a copy without its finished records.
//   - A part is the files of one process, which holds the part's lock. Another process
//     adopts a file from a part that is not locked by renaming it, if the file has its
//     mark or its owner. Otherwise the file is stranded.
//   - A note is one line that the user keeps beside the batches, and is adopted with them.
//
// A write-ahead log would not do: neither tidwall/wal nor hashicorp/raft-wal removes an
// entry from the middle, compresses, or checks records when it reads them.
//
// There are three ways in. An exporter opens a [Spool]. A command reads a directory
// with [Walk], and sends its data with a [Claim]. All of them parse segments with a
// reader (reader.go), and make changes through a directory (directory.go).
package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// Config is a spool's settings.
type Config struct {
	Path string
	// Shared lets any number of processes use the directory.
	Shared        bool
	Identity      Identity
	SegmentBytes  int64
	RejectedBytes int64
	// Tally, if it is not nil, hears of each batch that is set aside.
	Tally *Tally
	// CountItems, if it is not nil, counts those of a request whose record has lost its header.
	CountItems func(request []byte) int
	// Disk is the real one if it is nil.
	Disk Disk
	// Warn is told of the disk's problems, from any goroutine. The kinds are few.
	Warn func(kind string, err error)
}

// SegmentBytes returns the size of segment that suits a limit. Space is freed a
// segment at a time.
func SegmentBytes(limit int64) int64 {
	return min(max(limit/16/blockSize, 1)*blockSize, 4<<20)
}

// A Spool is one process's part of one signal's directory. It is safe for
// concurrent use, except where a method says otherwise. It has a goroutine only
// while it saves or syncs. A method whose context ends returns the context's cause,
// and its work goes on in the background.
type Spool struct {
	dir     *directory
	lock    *ownLock
	writer  *writer
	rejects *rejects
	note    *noteWriter
	saver   *saver
	syncer  *syncer
	scanner *scanner
	// compactions must end before the lock is released, or one could bring back a file
	// that another process has adopted.
	compactions worker.Worker

	lockLost atomic.Bool
}

// Open creates the directory if need be, locks it or a new part of it, and adopts
// what was left there. It waits only briefly for a lock.
func Open(cfg Config) (*Spool, Scan, error) {
	path, err := filepath.Abs(cfg.Path)
	if err != nil {
		return nil, Scan{}, err
	}
	dir := newDirectory(path, cfg.Identity, cmp.Or[Disk](cfg.Disk, OS{}), cfg.Warn)
	s := &Spool{dir: dir, syncer: dir.syncer, note: &noteWriter{dir: dir}, rejects: newRejects(dir, cfg.RejectedBytes, cfg.Tally)}
	s.saver = newSaver(dir, s.note, cfg.Warn)
	s.writer = &writer{dir: dir, segmentBytes: cfg.SegmentBytes, sealed: s.saver.add}
	s.scanner = &scanner{dir: dir, opener: &opener{dir: dir, countItems: cfg.CountItems, save: s.saver.add}}

	var scan Scan
	if err = s.takeLock(cfg.Shared); err == nil {
		scan, err = s.scanner.first()
	}
	if err != nil {
		return nil, Scan{}, errors.Join(err, s.Close(context.Background()))
	}
	return s, scan, nil
}

func (s *Spool) takeLock(shared bool) error {
	s.lock = &ownLock{dir: s.dir, onLoss: func() {
		s.lockLost.Store(true)
		s.dir.warn("deleted", fmt.Errorf("the spool's directory %s, or its lock, was deleted; it is being made and locked again", s.dir.path))
	}}
	for tries := 1; ; tries++ {
		if shared {
			s.dir.part = newPart()
		}
		// Other processes take a lock for a moment, to see whether its holder has ended.
		if err := s.lock.hold(); !errors.Is(err, ErrLocked) || tries == 10 {
			return err
		}
		if !shared {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Path returns the directory's absolute path.
func (s *Spool) Path() string { return s.dir.path }

// Append writes a batch whose request a Codec has compressed. Once it returns, the
// batch survives the process. It is synced within a second.
func (s *Spool) Append(b Batch, labels Labels, compressed []byte) (*Record, error) {
	if err := s.lock.hold(); err != nil {
		return nil, err
	}
	if s.syncer.BusyFor() > syncPatience {
		s.dir.warn("sync", errors.New("a sync of the spool hangs, so what is written may not survive a power failure"))
	}
	return s.writer.append(b, labels, compressed)
}

// SetAside keeps a rejected batch, and deletes the oldest such to make room. It
// is for one goroutine at a time.
func (s *Spool) SetAside(b Batch, reason string, compressed []byte) error {
	if err := s.lock.hold(); err != nil {
		return err
	}
	return s.rejects.add(b, reason, compressed)
}

// Finish marks any range of a batch's items, numbered from 0, so that no later run
// sends them. It does no I/O: the progress is saved in the background.
func (s *Spool) Finish(r *Record, items Range) {
	if r.finish(items) {
		s.saver.add(r.Segment)
	}
}

// Discard is Finish for records that have not been read. The items are numbered as
// in the segment, and must include every unfinished item of the records they touch.
func (s *Spool) Discard(segment *Segment, items Ranges) {
	for _, r := range items {
		segment.finish(r, r)
	}
	s.saver.add(segment)
}

// SetNote replaces the spool's note, and the adopted ones that are merged into it,
// with the line that content returns. It does no I/O: content is called in the
// background. An empty note is removed.
func (s *Spool) SetNote(content func() []byte, merged ...Note) {
	s.note.set(content, merged)
	s.saver.Post()
}

// Save waits until what Finish, Discard and SetNote were told is written. It fails
// only if ctx ends: a failed write goes to Config.Warn, and is tried again.
func (s *Spool) Save(ctx context.Context) error { return s.saver.Do(ctx) }

// TrySave is Save with a short wait, and with none while the disk hangs.
func (s *Spool) TrySave() {
	if s.saver.Try(worker.Grace) != nil {
		s.dir.warn("slow", errors.New("the disk is slow to save the spool's progress, so a restart may send some data again"))
	}
}

// Sync waits until all that has been written would survive a power failure.
func (s *Spool) Sync(ctx context.Context) error { return s.syncer.Do(ctx) }

// TrySync is Sync with a short wait, and with none while the disk hangs.
func (s *Spool) TrySync() error { return s.syncer.Try(worker.Grace) }

// BusyFor returns how long the save or sync in progress has taken, or zero. It does no I/O.
func (s *Spool) BusyFor() time.Duration { return max(s.saver.BusyFor(), s.syncer.BusyFor()) }

// Compact frees the space of a sealed segment's finished records, and returns the space
// that the segment then takes. That is zero if it is damaged or on its way out, and so is
// left as it is.
func (s *Spool) Compact(segment *Segment) (space int64, err error) {
	err = s.compactions.Do(context.Background(), func() error {
		if err := s.lock.hold(); err != nil || !segment.beginAppend() {
			return ignore(err, errClosed)
		}
		defer s.saver.add(segment) // which could not remove it meanwhile
		defer segment.endAppend(0)
		_ = s.Save(context.Background()) // which fails only if its context ends
		space, err = segment.compact(func() error { return cmp.Or(s.Save(context.Background()), s.Sync(context.Background())) })
		return err
	})
	if err != nil {
		return 0, ignoreGone(ignore(err, errDamaged))
	}
	return space, nil
}

// LockLost reports whether the next Scan will say so. It does no I/O.
func (s *Spool) LockLost() bool { return s.lockLost.Load() }

// Scan makes sure of the lock. If adopt is true, it also measures what others hold and
// adopts what they have left. With an error, only LockLost is set. It and Delete are for
// one goroutine at a time.
func (s *Spool) Scan(adopt bool) (scan Scan, err error) {
	if err = s.lock.hold(); err == nil && adopt {
		scan, err = s.scanner.again()
	}
	scan.LockLost = s.lockLost.Swap(false)
	return scan, err
}

// Delete removes a stranded file, and reports whether it did. It does not if a process
// has taken the file since the scan.
func (s *Spool) Delete(file *Stranded) bool { return s.scanner.delete(file) }

// Close saves and syncs everything, and releases the lock.
func (s *Spool) Close(ctx context.Context) error {
	return s.compactions.Do(ctx, s.close)
}

func (s *Spool) close() error {
	return s.saver.Close(context.Background(), func() error {
		s.writer.close()
		s.rejects.close()
		if err := s.saver.saveLast(); err != nil {
			s.dir.warn("save", err)
		}
		return errors.Join(s.syncer.close(), s.lock.close())
	})
}
