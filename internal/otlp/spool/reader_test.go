package spool

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// walked returns the batches that Walk yields, and its errors without the file's name.
func walked(dir, name string) (batches []uint64, problems []string) {
	for e, err := range Walk(dir) {
		if err != nil {
			problems = append(problems, err.Error()[len(filepath.Join(dir, name)+": "):])
		} else {
			batches = append(batches, e.ID)
		}
	}
	return batches, problems
}

func TestAStartAndAWalkAgreeOnWhatIsDamaged(t *testing.T) {
	name, sealed, starts := sample(t)
	unsealed, last := sealed[:starts[4]], starts[3]
	flip := func(content []byte, at int) []byte {
		content = bytes.Clone(content)
		content[at] ^= 1
		return content
	}
	for what, tc := range map[string]struct {
		content []byte
		batches []uint64
		damaged int
	}{
		"whole, with no seal":                 {unsealed, []uint64{1, 2, 3, 4}, 0},
		"the last body is missing":            {unsealed[:last+headerSize], []uint64{1, 2, 3}, itemsPerBatch},
		"less is missing than a seal fills":   {unsealed[:len(unsealed)-1], []uint64{1, 2, 3}, itemsPerBatch},
		"the only record is cut short":        {unsealed[:starts[1]-1], nil, itemsPerBatch},
		"a damaged header and a cut body":     {flip(unsealed, starts[1])[:len(unsealed)-1], []uint64{1, 3}, 2 * itemsPerBatch},
		"a damaged last header before a seal": {flip(sealed, last), []uint64{1, 2, 3}, itemsPerBatch},
	} {
		t.Run(what, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, name)
			check.NoError(t, os.WriteFile(path, tc.content, 0o600))
			check.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
			var want []string
			if tc.damaged > 0 {
				want = []string{fmt.Sprint(tc.damaged, " items are damaged")}
			}
			for _, when := range []string{"as it was left", "once a start has sealed it"} {
				batches, problems := walked(dir, name)
				check.Equal(t, "walked "+when, batches, tc.batches)
				check.Equal(t, "problems "+when, problems, want)

				r := openRig(t, Config{Path: dir, Disk: unsynced{}})
				records, err := r.scan.Segments[0].Segment.Records()
				check.NoError(t, err)
				batches = nil
				for _, record := range records {
					batches = append(batches, record.ID)
				}
				check.Equal(t, "loaded "+when, batches, tc.batches)
				check.Equal(t, "items found "+when, r.scan.Segments[0].Waiting.Items(), len(batches)*itemsPerBatch+tc.damaged)
				r.kill()
			}
		})
	}
}

func TestAWalkDoesNotTakeARecordThatIsBeingWrittenForDamage(t *testing.T) {
	name, content, starts := sample(t)
	content[starts[1]] ^= 1
	dir := t.TempDir()
	for _, written := range []int{1, headerSize + 1} {
		path := filepath.Join(dir, name)
		check.NoError(t, os.WriteFile(path, content[:starts[3]+written], 0o600))
		check.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Second))) // so that it stays recent for longer
		batches, problems := walked(dir, name)
		check.Equal(t, "batches", batches, []uint64{1, 3})
		check.Equal(t, "problems", problems, []string{"3 items are damaged"})
	}
}
