// Package journal keeps on disk what a process's span and log processors hold, so that
// it outlives the process. docs/reference/spool-format.md describes the files.
//
// A journal is state in memory: the batches that are neither finished nor in the spool,
// and a snapshot of each open span. Its file is a log of the changes to that state. One
// goroutine appends them, and writes the file anew when it has grown long or a write
// has failed. Both signals share the file, so a write covers all that came before it.
//
// Three rules make it safe:
//
//   - Nothing is lost, because a batch is released only once it is finished or in the spool.
//   - No span arrives both finished and unfinished, because its end replaces its snapshot
//     in one step, and is written before its batch is sent. See [Batch.BeforeSend].
//   - A journal is recovered once, because it is turned into spool segments which count
//     only when its file has been removed. See [Recover].
//
// The file is never synced. It survives the process, and not a power failure.
package journal

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/times"
)

const (
	// dirName is the journals' directory, beside those of the signals.
	dirName = "journal"
	// writeDelay is how long changes gather. With the write it must stay under the 10 ms
	// that users are promised.
	writeDelay = 5 * time.Millisecond
	// retryDelay is the wait after the file could not be written.
	retryDelay = 200 * time.Millisecond
)

var errHangs = errors.New("a write to the spool's journal hangs, so a crash would lose the last seconds")

// Config describes the spool of one exporter.
type Config struct {
	Signal *encode.Signal
	// SpoolDir is the signal's directory, and SpoolBytes its limit.
	SpoolDir   string
	SpoolBytes int64
	Shared     bool
	Identity   spool.Identity
	// Disk is the real one if it is nil.
	Disk spool.Disk
	// Warn is told of problems, from any goroutine. It must not block.
	Warn func(kind string, err error)
}

// dirOf returns the journals' directory for a signal's.
func dirOf(spoolDir string) string {
	if abs, err := filepath.Abs(spoolDir); err == nil {
		spoolDir = abs
	}
	return filepath.Join(filepath.Dir(spoolDir), dirName)
}

// journals has the process's journal in each directory, while that has a stream. It is
// how exporters that were made apart come to share one.
var journals = struct {
	sync.Mutex
	byDir map[string]*journal
}{byDir: map[string]*journal{}}

// A journal has a goroutine only while it writes.
type journal struct {
	// file and encoder are used only in a round.
	file    *file
	encoder encoder

	mu      sync.Mutex
	streams []*Stream
	// lastStream and lastBatch are the latest IDs given.
	lastStream uint32
	lastBatch  uint64
	// rewrite asks for a new file.
	rewrite bool

	// next is the round that will cover a change made now. current is nil between rounds.
	next, current *round
	// due is when next begins, or zero if nothing has asked for it. soon says that it is
	// within writeDelay, and spares most changes a look at the clock.
	due   time.Time
	soon  bool
	timer *time.Timer
	// retryAt is zero unless the file is broken.
	retryAt time.Time

	allowances [urgencies]allowance
}

// A round brings the file up to date, if it can.
type round struct {
	began time.Time
	// committed says that a call of the program waits for it.
	committed bool
	// done is closed at its end. diskTime is then how long the disk took.
	done     chan struct{}
	diskTime time.Duration
}

func newRound() *round { return &round{done: make(chan struct{})} }

// Open adds a stream to the process's journal for that spool. It does no I/O.
func Open(cfg Config) *Stream {
	dir := dirOf(cfg.SpoolDir)
	journals.Lock()
	defer journals.Unlock()
	j := journals.byDir[dir]
	if j == nil {
		j = &journal{file: newFile(dir, cfg.Disk), next: newRound()}
		journals.byDir[dir] = j
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastStream++
	s := newStream(j, j.lastStream, cfg)
	j.streams = append(slices.Clip(j.streams), s)
	s.changed = true
	j.writeSoon()
	return s
}

// remove takes a stream out of the journal, and returns the round that takes it off the
// disk. After the last stream that round removes the files.
func (j *journal) remove(s *Stream) *round {
	journals.Lock()
	defer journals.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed, j.rewrite = true, true
	if s.crashOutput {
		j.file.wantsOutput.Store(false)
	}
	j.streams = slices.DeleteFunc(slices.Clone(j.streams), func(other *Stream) bool { return other == s })
	if len(j.streams) == 0 {
		delete(journals.byDir, j.file.dir)
	}
	return j.next
}

// ownRun returns the name of the process's journal in dir, or "".
func ownRun(dir string) string {
	journals.Lock()
	defer journals.Unlock()
	if j := journals.byDir[dir]; j != nil {
		return j.file.run
	}
	return ""
}

// writeSoon follows every change, under the lock.
func (j *journal) writeSoon() {
	if !j.soon {
		j.soon = true
		j.writeBy(time.Now().Add(writeDelay))
	}
}

// writeBy has the next round begin at that time, or earlier. It is called under the lock.
func (j *journal) writeBy(at time.Time) {
	if j.due.IsZero() || at.Before(j.due) {
		j.due = at
		j.schedule()
	}
}

// schedule starts the next round if it is due, and otherwise sets the timer. It is called
// under the lock.
func (j *journal) schedule() {
	if j.current != nil || j.due.IsZero() {
		return
	}
	now := time.Now()
	switch wait := j.due.Sub(now); {
	case wait <= 0:
		if j.timer != nil {
			j.timer.Stop()
		}
		j.current, j.next, j.due, j.soon = j.next, newRound(), time.Time{}, false
		j.current.began = now
		go j.run(j.current, j.streams)
	case j.timer != nil:
		j.timer.Reset(wait)
	default:
		j.timer = time.AfterFunc(wait, func() {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.schedule()
		})
	}
}

// run is one round.
func (j *journal) run(r *round, streams []*Stream) {
	var err error
	var again time.Time
	if len(streams) == 0 {
		j.file.remove()
	} else {
		warn := streams[0].cfg.Warn
		watchdog := time.AfterFunc(worker.Grace, func() { warn("journal hangs", errHangs) })
		for _, s := range streams {
			again = times.Earliest(again, s.takeSnapshots(r))
		}
		if err = j.write(r); err != nil {
			warn("journal", fmt.Errorf("the journal cannot be written, so a crash would lose the last seconds: %w", err))
		}
		watchdog.Stop()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil {
		j.retryAt = time.Now().Add(retryDelay)
	}
	if len(streams) > 0 {
		j.due = times.Earliest(j.due, times.Earliest(again, j.retryAt))
	}
	j.current = nil
	close(r.done)
	j.schedule()
}

// write appends the changes. If the file is long or cannot be appended to, it replaces it.
func (j *journal) write(r *round) (err error) {
	u, ok := j.collect(r, j.file.size == 0)
	if !ok {
		return nil
	}
	if !u.whole {
		if j.store(r, u, j.file.append) == nil {
			return nil
		}
		u, _ = j.collect(r, true)
	}
	return j.store(r, u, j.file.replace)
}

func (j *journal) store(r *round, u *update, write func([]byte) error) error {
	data := j.encoder.encode(u, j.file.salt)
	defer buffers.Put(data, cap(data))
	began := time.Now()
	defer func() { r.diskTime += time.Since(began) }()
	return write(data)
}

// collect takes the changes since the last call or, for a new file, the whole state. It
// returns false if there is nothing to write now.
func (j *journal) collect(r *round, whole bool) (_ *update, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if r.began.Before(j.retryAt) {
		return nil, false
	}
	// Writing the state again costs at most as much as was appended since the last time.
	var longest int64
	for _, s := range j.streams {
		longest += 2*(s.batchBytes+s.snapshotBytes) + s.limit/4
	}
	u := &update{time: time.Now(), whole: whole || j.rewrite || !j.retryAt.IsZero() || j.file.size > longest}
	for _, s := range j.streams {
		ok = s.collect(u, r) || ok
	}
	j.rewrite, j.retryAt = false, time.Time{}
	return u, ok || u.whole
}
