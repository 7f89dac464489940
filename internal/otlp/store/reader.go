package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// maxLate bounds the results that are kept from earlier hangs. It is more than one because
// other batches may be tried first.
const maxLate = 8

var errReadHangs = errors.New("a read of the spool hangs, so the data there waits until the disk responds")

// A reader reads each record on a goroutine of its own, since nothing can interrupt a
// read. While one hangs, no other starts. It is safe for concurrent use.
type reader struct {
	codec *spool.Codec
	// returned is called when a read that hung has ended.
	returned func()
	warn     func(kind string, err error)
	hanging  atomic.Int32

	mu sync.Mutex
	// late holds the results of the reads that hung, for their next try. Without it, a
	// disk that is only slow would never yield anything.
	late map[*spool.Record]readResult
}

type readResult struct {
	data []byte
	err  error
}

func (r *reader) hangs() bool { return r.hanging.Load() > 0 }

// read returns ErrSlowDisk if it stops waiting.
func (r *reader) read(record *spool.Record) ([]byte, error) {
	if result, ok := r.takeLate(record); ok {
		return result.data, result.err
	}
	if r.hangs() {
		return nil, errReadHangs
	}
	done, abandoned := make(chan readResult), make(chan struct{})
	go func() {
		data, _, err := record.Read(r.codec)
		select {
		case done <- readResult{data, err}:
		case <-abandoned:
			r.endHang(record, readResult{data, err})
			r.returned()
		}
	}()
	select {
	case result := <-done:
		return result.data, result.err
	case <-time.After(worker.Grace):
		r.beginHang()
		close(abandoned)
		r.warn("read hangs", errReadHangs)
		return nil, ErrSlowDisk
	}
}

func (r *reader) beginHang() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hanging.Add(1) == 1 && len(r.late) > maxLate {
		clear(r.late)
	}
}

func (r *reader) endHang(record *spool.Record, result readResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.late[record] = result
	r.hanging.Add(-1)
}

func (r *reader) takeLate(record *spool.Record) (result readResult, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	result, ok = r.late[record]
	delete(r.late, record)
	return result, ok
}
