package journal

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

func sampleLog(t testing.TB) (log []byte, run string) {
	paths, err := filepath.Glob("testdata/format1/journal/*.j1")
	check.NoError(t, err)
	log, err = os.ReadFile(paths[0])
	check.NoError(t, err)
	return log, filepath.Base(paths[0])[:16]
}

func remainsOf(log []byte, run string) *Remains {
	return replay(log, saltOf(run)).remains(run, "", time.Unix(2, 0))
}

func TestADamagedByteCostsAtMostOneItemWhichIsCounted(t *testing.T) {
	log, run := sampleLog(t)
	for i := range log {
		log[i] ^= 0x55
		r := remainsOf(log, run)
		log[i] ^= 0x55
		names, damaged := namesOf(t, r)
		missing := slices.DeleteFunc(slices.Clone(sampleNames), func(name string) bool { return slices.Contains(names, name) })
		if len(missing) > 1 || damaged != len(missing) || len(names)+damaged != len(sampleNames) || r.DamagedBytes == 0 {
			t.Fatalf("with byte %d damaged, got %q, %d damaged items and %d damaged bytes", i, names, damaged, r.DamagedBytes)
		}
	}
}

func TestATornWriteLosesOnlyItsOwnItems(t *testing.T) {
	log, run := sampleLog(t)
	var before []string
	for size := range len(log) + 1 {
		names, damaged := namesOf(t, remainsOf(log[:size], run))
		for _, name := range before {
			// The one is released later, and the other ends.
			if !slices.Contains(names, name) && name != "span 1" && (name != "open span 4" || !slices.Contains(names, "span 4")) {
				t.Fatalf("%s is lost at %d bytes, and not at fewer", name, size)
			}
		}
		if slices.Contains(names, "span 4") && slices.Contains(names, "open span 4") {
			t.Fatalf("at %d bytes a span has both forms", size)
		}
		if slices.Contains(names, "span 3") && !slices.Contains(names, "span 4") && damaged == 0 {
			t.Fatalf("at %d bytes an item is missing, and not counted", size)
		}
		before = names
	}
	check.Equal(t, "items of the whole log", before, sampleNames)
}

// FuzzLog reads any bytes as a log. Since it would never guess a checksum, it also reads
// them with every checksum made right.
func FuzzLog(f *testing.F) {
	log, run := sampleLog(f)
	f.Add(log, "")
	f.Add(log[:len(log)/2], "panic: boom\n\ngoroutine 1 [running]:\nmain.main()\n")
	f.Fuzz(func(t *testing.T, log []byte, output string) {
		signed, e := []byte(nil), encoder{salt: saltOf(run)}
		for record := range strings.SplitSeq(string(log), magic) {
			if rest := record[min(len(record), frameSize-len(magic)):]; rest != "" {
				signed = e.end(append(begin(signed, rest[0]), rest[1:]...), len(signed))
			}
		}
		for _, log := range [][]byte{log, signed} {
			st := replay(log, e.salt)
			r := st.remains(run, output, st.lastWrite)
			if r.DamagedBytes < 0 || r.DamagedBytes > len(log) {
				t.Fatalf("%d of %d bytes are damaged", r.DamagedBytes, len(log))
			}
			for _, d := range r.Deposits {
				for _, b := range d.Batches {
					if b.Items <= 0 {
						t.Fatalf("a batch has %d items", b.Items)
					}
				}
				for name, content := range d.Segments() {
					if len(content) == 0 || filepath.Base(name) != name {
						t.Fatalf("the segment %q has %d bytes", name, len(content))
					}
				}
			}
		}
	})
}
