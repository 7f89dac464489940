package spool

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// Stranded is a file whose process has ended, and that this one may not adopt.
type Stranded struct {
	Mark  string
	Terms Terms
	// Items are the unfinished ones, and Space is what they take of the disk. A note has
	// neither.
	Items int
	Space int64
	// Oldest and Newest are when its batches were taken, or when a note was written.
	Oldest, Newest time.Time

	file file
}

// describe reads a segment or a note of another part, and changes nothing.
func describe(dir string, f file) (*Stranded, error) {
	info, err := f.Info()
	if err != nil {
		return nil, err
	}
	s := &Stranded{Mark: f.mark, file: f}
	summary := Summary{Oldest: info.ModTime(), Newest: info.ModTime()}
	if f.kind == noteFile {
		var content []byte
		content, err = readAtMost(filepath.Join(dir, f.Name()), maxNote)
		s.Terms = termsOfNote(content)
	} else {
		err = s.readSegment(readOnly(dir, f), &summary)
	}
	summary = summary.withCredibleTimes(time.Now())
	s.Oldest, s.Newest = summary.Oldest, summary.Newest
	return s, err
}

// readSegment fills in s, and replaces summary if the segment has any batch.
func (s *Stranded) readSegment(segment *Segment, summary *Summary) error {
	if err := segment.loadProgress(); err != nil {
		return err
	}
	r, err := segment.open()
	if err != nil {
		return err
	}
	defer r.Close()
	x, err := r.index(true)
	if err != nil {
		return err
	}
	if segment.items = x.summary.Items; segment.items > 0 {
		*summary = x.summary
	}
	s.Items, s.Space = segment.waiting().Items(), Blocks(r.size)+Blocks(segment.progressEnd)
	s.Terms, err = r.terms()
	return err
}

// A Survey describes the waiting data of a spool that no exporter of this process has
// open. It reads only the files that have changed. The zero value is ready.
type Survey struct{ files map[version]*Stranded }

// Update returns the files that no running process has. It takes each lock for a moment.
func (s *Survey) Update(path string) []*Stranded {
	files, _ := list(path) // what cannot be listed is reported when the spool is opened
	progress, found, ended := progressSizes(files), map[version]*Stranded{}, map[part]bool{}
	for _, f := range files {
		if !f.holdsBatches() {
			continue
		}
		v := versionOf(f, progress)
		if s.files[v] != nil {
			found[v] = s.files[v]
			continue
		}
		if _, tried := ended[f.part]; !tried {
			lock, err := tryLock(path, f.part)
			ended[f.part] = err == nil && lock.release() == nil
		}
		if !ended[f.part] {
			continue
		}
		if described, err := describe(path, f); err == nil {
			found[v] = described
		}
	}
	s.files = found
	return slices.Collect(maps.Values(found))
}

// DescribeStranded sums up files of the spool at path by mark. It returns nil if they
// have no items.
func DescribeStranded(path string, files []*Stranded) *telemetry.Stranded {
	var groups []telemetry.StrandedData
	for _, f := range files {
		if f.Items == 0 {
			continue
		}
		i := slices.IndexFunc(groups, func(g telemetry.StrandedData) bool { return g.Mark == f.Mark })
		if i < 0 {
			i, groups = len(groups), append(groups, telemetry.StrandedData{Mark: f.Mark, Oldest: f.Oldest})
		}
		g := &groups[i]
		g.Items, g.Bytes = g.Items+int64(f.Items), g.Bytes+f.Space
		if f.Oldest.Before(g.Oldest) {
			g.Oldest = f.Oldest
		}
		if expires := f.Newest.Add(f.Terms.MaxAge); f.Terms.MaxAge > 0 && (g.Expires.IsZero() || expires.Before(g.Expires)) {
			g.Expires = expires
		}
	}
	if groups == nil {
		return nil
	}
	slices.SortFunc(groups, func(a, b telemetry.StrandedData) int {
		return cmp.Or(a.Oldest.Compare(b.Oldest), cmp.Compare(a.Mark, b.Mark))
	})
	dir, signal := filepath.Split(path)
	return &telemetry.Stranded{Dir: filepath.Clean(dir), Signal: signal, ByMark: groups}
}
