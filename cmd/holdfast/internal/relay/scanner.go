package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// scanEvery bounds how long another relay's tenant, or its use of the disk, goes unnoticed.
var scanEvery = 5 * time.Second

const (
	// turnsPerScan is how many closed tenants may take the place of others in one scan.
	turnsPerScan = 4
	// noteAge is how long a tenant that has gone keeps its directory just to tell of losses.
	noteAge = 24 * time.Hour
)

// rejectedShare returns what rejected data may keep of a limit when space is short.
func rejectedShare(limit int64) int64 { return limit / 16 }

// A scanner looks after what is in the spool beside the open tenants' queues: the data of
// tenants that lost their place, or that an earlier run or another relay left.
type scanner struct {
	tenants    *tenants
	lock       *diskLock
	dirs       *directories
	quota      *quota
	roster     *roster
	dropOldest bool
	log        *slog.Logger

	// turns holds when each tenant that has a directory was last opened by a scan.
	turns map[tenantID]time.Time
}

// run scans until ctx ends.
func (s *scanner) run(ctx context.Context) {
	for reported := ""; ; {
		began := time.Now()
		if err := s.scan(ctx); err == nil {
			reported = ""
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			s.log.Warn("a tenant's data waits in the spool, and is not being sent", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(scanEvery, time.Since(began))): // which leaves senders the lock, however many directories there are
		}
	}
}

func (s *scanner) scan(ctx context.Context) error {
	all, err := s.measure(ctx)
	if err != nil {
		return err
	}
	var rejected []spool.File
	shown := s.roster.ids()
	for _, d := range all {
		rejected = append(rejected, d.Rejected...)
		if _, valid := d.id.headers(); valid && (d.hasData() || len(d.Rejected) > 0) && !slices.Contains(shown, d.id) {
			shown = append(shown, d.id)
		}
	}
	closed := slices.DeleteFunc(all, func(d directory) bool { return !d.hasData() || s.tenants.get(d.id) != nil })
	err = s.lock.do(ctx, func() error { return s.trimRejected(rejected) })
	if s.dropOldest {
		closed = s.dropClosed(ctx, closed)
	}
	return errors.Join(err, s.giveTurns(ctx, closed), s.showClosed(ctx, shown))
}

// showClosed brings the page up to date on those of the tenants that are closed.
func (s *scanner) showClosed(ctx context.Context, ids []tenantID) error {
	leftOut := 0
	for _, id := range ids {
		if err := s.lock.do(ctx, func() error {
			if s.tenants.get(id) == nil && !s.dirs.show(id) {
				leftOut++
			}
			return nil
		}); err != nil {
			return err
		}
	}
	s.roster.leaveOut(leftOut, s.dirs.root)
	return nil
}

// measure brings the quota up to date, and returns every tenant's directory.
func (s *scanner) measure(ctx context.Context) ([]directory, error) {
	var ids []tenantID
	err := s.lock.do(ctx, func() (err error) {
		if ids, err = s.dirs.list(); err == nil {
			s.quota.forgetAllBut(func(id tenantID) bool {
				_, found := slices.BinarySearch(ids, id)
				return found
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	all := make([]directory, len(ids))
	for i, id := range ids {
		if err := s.lock.do(ctx, func() error { all[i] = s.tidy(id); return nil }); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// tidy measures a directory, and removes it if its tenant has gone and left nothing of use.
func (s *scanner) tidy(id tenantID) directory {
	open := s.tenants.get(id)
	d := s.dirs.measure(id, open)
	if _, valid := id.headers(); !valid || open != nil || d.hasData() || len(d.Rejected) > 0 ||
		slices.ContainsFunc(d.Notes, func(note spool.File) bool { return time.Since(note.Written) < noteAge }) {
		return d
	}
	for _, note := range d.Notes {
		_ = note.Remove() // or the next scan does
	}
	s.dirs.removeIfEmpty(id)
	return s.dirs.measure(id, nil)
}

// trimRejected deletes the oldest rejected data beyond its share, once the spool is half
// full. Each queue keeps its own within that share, but there may be many.
func (s *scanner) trimRejected(files []spool.File) (err error) {
	if s.quota.free() > s.quota.limit/2 {
		return nil
	}
	slices.SortFunc(files, func(a, b spool.File) int { return b.Written.Compare(a.Written) })
	var space, deleted int64
	for _, f := range files {
		if space += f.Space; space > rejectedShare(s.quota.limit) {
			deleted, err = deleted+f.Space, errors.Join(err, f.Remove())
		}
	}
	if deleted > 0 {
		s.log.Warn("the oldest rejected data is deleted, since it may have a sixteenth of --spool-mib", "bytes", deleted)
	}
	return err
}

// dropClosed drops the data of closed tenants, oldest first, until they have at most half
// of the spool, and returns the rest. An open queue drops its own, past its share.
func (s *scanner) dropClosed(ctx context.Context, closed []directory) []directory {
	slices.SortFunc(closed, func(a, b directory) int { return a.Newest.Compare(b.Newest) })
	var space int64
	for _, d := range closed {
		space += d.Space
	}
	for ; space > s.quota.limit/2 && s.quota.free() < s.quota.limit/4; closed = closed[1:] {
		id := closed[0].id
		space -= closed[0].Space
		_ = s.lock.do(ctx, func() error { // what cannot be opened is reported when its turn comes
			if s.tenants.get(id) != nil {
				return nil
			}
			// With no room, its pipelines drop everything as they open, and count and report that.
			t, err := s.dirs.open(id, func(c *config.Settings) { c.Store.SpoolBytes = 0 })
			if err == nil {
				s.tenants.close(t, true)
			}
			return err
		})
	}
	return closed
}

// giveTurns opens closed tenants so that their data is sent, or expires. Those that have
// waited longest go first. Each takes another's place at most once in idleAfter.
func (s *scanner) giveTurns(ctx context.Context, closed []directory) (failure error) {
	turns, left := map[tenantID]time.Time{}, turnsPerScan
	slices.SortStableFunc(closed, func(a, b directory) int { return s.turns[a.id].Compare(s.turns[b.id]) })
	for id, last := range s.turns {
		if s.tenants.get(id) != nil {
			turns[id] = last
		}
	}
	for _, d := range closed {
		turns[d.id] = s.turns[d.id]
		displaces, now := s.tenants.vacancies() == 0, time.Now()
		if now.Before(s.tenants.restOf(d.id).until) || displaces && (left == 0 || now.Sub(turns[d.id]) < idleAfter) {
			continue
		}
		if displaces {
			left--
		}
		err := s.lock.do(ctx, func() error { return s.tenants.open(d.id, time.Time{}) })
		if refusal, ok := errors.AsType[*receive.Refusal](err); !ok || refusal.Problem != tooManyTenants {
			turns[d.id] = now
		}
		if err != nil {
			failure = fmt.Errorf("%s: %w", d.id, err)
		}
	}
	s.turns = turns
	return failure
}
