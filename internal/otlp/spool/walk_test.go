package spool_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// segmentsOf writes each request to a segment of its own, and returns their paths.
func segmentsOf(t *testing.T, dir string, requests ...string) []string {
	s, _, err := spool.Open(spool.Config{Path: dir, SegmentBytes: 1, Warn: func(_ string, err error) { t.Error(err) }})
	check.NoError(t, err)
	var codec spool.Codec
	for i, request := range requests {
		_, err := s.Append(spool.Batch{ID: uint64(i + 1), Born: time.Now(), Items: 1, Size: len(request)}, nil, codec.Compress([]byte(request)))
		check.NoError(t, err)
	}
	check.NoError(t, s.Close(context.Background()))
	paths, err := filepath.Glob(filepath.Join(dir, "*.v2"))
	check.NoError(t, err)
	return paths
}

func TestWalkFollowsFilesThatAreAdoptedMeanwhile(t *testing.T) {
	dir := t.TempDir()
	paths := segmentsOf(t, dir, "open", "adopted", "delivered")
	var got []string
	for e, err := range spool.Walk(dir) {
		check.NoError(t, err)
		if len(got) == 0 {
			check.NoError(t, os.Rename(paths[0], paths[0]+".0123456789abcdef"))
			check.NoError(t, os.Rename(paths[1], paths[1]+".0123456789abcdef"))
			check.NoError(t, os.Remove(paths[2]))
		}
		request, err := e.Read(new(spool.Codec))
		check.NoError(t, err)
		got = append(got, string(request))
	}
	check.Equal(t, "requests", got, []string{"open", "adopted"})
}

func TestTwoClaimsDoNotShareABatch(t *testing.T) {
	dir := t.TempDir()
	segmentsOf(t, dir, "a")
	first, err := spool.NewClaim(dir)
	check.NoError(t, err)
	defer first.Close()
	second, err := spool.NewClaim(dir)
	check.NoError(t, err)
	defer second.Close()
	var errs []error
	for _, err := range second.Walk() {
		errs = append(errs, err)
	}
	check.Equal(t, "yielded", len(errs), 1)
	check.ErrorIs(t, errs[0], spool.ErrLocked)
}
