// Package spool keeps batches on disk, in append-only segments of compressed,
// checksummed records. It knows nothing of what they hold, and decides nothing:
// what to write and when it is done with is up to package store.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
)

// Config is a spool's settings.
type Config struct {
	Path string
	// Shared lets any number of processes use the directory.
	Shared bool
	// Owner marks the files that are written. Only files with the same mark are
	// adopted from a shared part, or by one.
	Owner Owner
	// AnyOwner adopts files whatever their mark.
	AnyOwner      bool
	SegmentBytes  int64
	RejectedBytes int64
	// Disk is the real one if it is nil.
	Disk Disk
	// Warn hears of the disk's problems, from any goroutine.
	Warn func(error)
}

// SegmentBytes returns the size of segment that suits a limit. Space is freed a
// segment at a time.
func SegmentBytes(limit int64) int64 {
	return min(max(limit/16/blockSize, 1)*blockSize, 4<<20)
}

// A Spool is one process's part of one signal's directory. It is safe for
// concurrent use, except where a method says otherwise. It has a goroutine only
// while it saves or syncs.
type Spool struct {
	dir      *directory
	lease    *lease
	writer   *writer
	tracker  *tracker
	notebook *notebook
	surveyor *surveyor
	rejects  *rejects
	saver    chore

	disturbed atomic.Bool
}

// Open creates the directory if need be, locks it or a new part of it, and takes
// over what was left there. It never waits for a lock.
func Open(cfg Config) (*Spool, Survey, error) {
	path, err := filepath.Abs(cfg.Path)
	if err != nil {
		return nil, Survey{}, err
	}
	disk := cmp.Or[Disk](cfg.Disk, OS{})
	dir := &directory{path: path, owner: cfg.Owner, disk: disk, syncer: newSyncer(disk, cfg.Warn), warn: cfg.Warn}
	s := &Spool{dir: dir, tracker: &tracker{dir: dir}, notebook: &notebook{dir: dir}, surveyor: &surveyor{dir: dir, anyOwner: cfg.AnyOwner}}
	s.writer = &writer{dir: dir, segmentBytes: cfg.SegmentBytes, retired: s.review}
	s.rejects = newRejects(dir, cfg.RejectedBytes)
	s.saver.run = s.Save

	var survey Survey
	if err = s.lock(cfg.Shared); err == nil {
		survey, err = s.surveyor.start()
	}
	if err != nil {
		return nil, Survey{}, errors.Join(err, s.Close())
	}
	return s, s.withoutSpent(survey), nil
}

func (s *Spool) lock(shared bool) error {
	for tries := 1; ; tries++ {
		if shared {
			s.dir.part = newPart()
		}
		s.lease = &lease{dir: s.dir.path, part: s.dir.part, syncer: s.dir.syncer, onLoss: func() {
			s.disturbed.Store(true)
			s.dir.warn(fmt.Errorf("the spool's directory %s, or its lock, was deleted; it is being made and locked again", s.dir.path))
		}}
		// Another process may take a new lock file for an abandoned one.
		if err := s.lease.hold(); !shared || !errors.Is(err, ErrLocked) || tries == 10 {
			return err
		}
	}
}

// Path returns the directory's absolute path.
func (s *Spool) Path() string { return s.dir.path }

// Append writes a batch whose request Codec.Pack has compressed. Once it
// returns, the batch survives the process. It is synced within a second.
func (s *Spool) Append(b Batch, labels Labels, packed []byte) (*Record, error) {
	if err := s.lease.hold(); err != nil {
		return nil, err
	}
	return s.writer.append(b, labels, packed)
}

// Finish marks any range of a batch's items, numbered from 0, so that no later run
// sends them. It does no I/O: the mark is saved in the background, or by Save.
func (s *Spool) Finish(r *Record, items Range) {
	if r.finish(items) {
		s.review(r.Segment)
	}
}

// Discard is Finish for records that have not been read. The items are numbered as
// in the segment, and must include every unfinished item of the records they touch.
func (s *Spool) Discard(segment *Segment, items Ranges) {
	for _, r := range items {
		segment.finish(r, r)
	}
	s.review(segment)
}

func (s *Spool) review(segment *Segment) {
	s.tracker.note(segment)
	s.saver.within(0)
}

// SetNote replaces the spool's note, and the absorbed ones, with what content
// returns when it is called in the background. It does no I/O. An empty note is
// removed. A note is one line.
func (s *Spool) SetNote(content func() []byte, absorbed ...Note) {
	s.notebook.set(content, absorbed)
	s.saver.within(0)
}

// Save writes what Finish and SetNote were told. A failure is reported, and is
// tried again.
func (s *Spool) Save() {
	// The note goes first, since it may count the items that are being removed.
	if err := s.tracker.save(s.notebook.save); err != nil {
		s.dir.warn(err)
		s.saver.within(retryDelay)
	}
}

// Sync makes all that has been written survive a power failure.
func (s *Spool) Sync() error { return s.dir.syncer.sync() }

// SetAside keeps a rejected batch, and deletes the oldest such to make room. It
// is for one goroutine at a time.
func (s *Spool) SetAside(b Batch, reason string, packed []byte) error {
	if err := s.lease.hold(); err != nil {
		return err
	}
	return s.rejects.add(b, reason, packed)
}

// Disturbed reports whether a survey would say so. It does no I/O.
func (s *Spool) Disturbed() bool { return s.disturbed.Load() }

// Survey makes sure of the lock, measures what others hold and, if adopt is
// true, takes over what they have left. It is for one goroutine at a time. With
// an error, only Disturbed is set.
func (s *Spool) Survey(adopt bool) (survey Survey, err error) {
	if err = s.lease.hold(); err == nil {
		survey, err = s.surveyor.again(adopt)
	}
	survey.Disturbed = s.disturbed.Swap(false)
	return s.withoutSpent(survey), err
}

// withoutSpent leaves out, and has removed, the segments with nothing waiting.
func (s *Spool) withoutSpent(survey Survey) Survey {
	survey.Segments = slices.DeleteFunc(survey.Segments, func(f Found) bool {
		if len(f.Waiting) == 0 {
			s.review(f.Segment)
		}
		return len(f.Waiting) == 0
	})
	return survey
}

// Close saves and syncs everything, and releases the lock.
func (s *Spool) Close() error {
	s.saver.stop()
	s.writer.close()
	s.rejects.writer.close()
	if err := s.tracker.close(s.notebook.save); err != nil {
		s.dir.warn(err)
	}
	return errors.Join(s.dir.syncer.close(), s.lease.close())
}
