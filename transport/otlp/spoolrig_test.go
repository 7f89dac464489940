package otlp_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// batchFiles returns the spool's files of waiting batches and of their progress,
// oldest first.
func batchFiles(t testing.TB, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.v[12]*"))
	check.NoError(t, err)
	return files
}

// spaceOf returns the bytes that files take, in blocks of 4 KiB.
func spaceOf(t testing.TB, files []string) (space int64) {
	for _, file := range files {
		if info, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			check.NoError(t, err)
			space += (info.Size() + 4095) / 4096 * 4096
		}
	}
	return space
}

// afterKill returns a directory like the one that a kill would leave of dir now.
func (r *rig) afterKill(dir string) string {
	r.Helper()
	synctest.Wait()
	copied := r.TempDir()
	check.NoError(r, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// itemsOnDisk returns the number of items that a kill would leave waiting.
func (r *rig) itemsOnDisk(dir string) int {
	r.Helper()
	exp := open(r.T, r.signal, otlp.WithSpool(r.afterKill(dir)), through(hangs))
	defer exp.Shutdown(expired()) //nolint:errcheck // it has been counted
	return int(exp.Stats().Queued)
}

func hangs(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

// noise returns n characters that compress to three quarters at best.
func noise(n int) string {
	random := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return base64.StdEncoding.EncodeToString(random)[:n]
}

// fillSpool1 is fillSpool as the first release did it.
func (r *rig) fillSpool1(batches, items int) (dir string) {
	r.Helper()
	dir = r.TempDir()
	inside, seq := filepath.Join(dir, r.signal.name), 0
	check.NoError(r, os.Mkdir(inside, 0o700))
	r.sender = open(r.T, r.signal, through(func(req *http.Request) (*http.Response, error) {
		request, err := io.ReadAll(req.Body)
		header := binary.BigEndian.AppendUint64([]byte("HFSPOOL\x01"), uint64(items))
		header = binary.BigEndian.AppendUint64(header, uint64(len(request)))
		header = binary.BigEndian.AppendUint32(header, crc32.Checksum(request, crc32.MakeTable(crc32.Castagnoli)))
		seq++
		name := fmt.Sprintf("%016d-%d-%d-%d.v1", seq, time.Now().UnixMilli(), items, len(request))
		return answer(http.StatusOK, nil, nil), errors.Join(err, os.WriteFile(filepath.Join(inside, name), append(header, request...), 0o600))
	}))
	r.queue(batches, items)
	return dir
}

// fillSpool leaves batches of 2 items in a new spool.
func (r *rig) fillSpool(batches int, opts ...otlp.Option) (dir string) {
	r.Helper()
	dir = r.TempDir()
	r.start(append(opts, otlp.WithSpool(dir))...)
	r.collector.Always(unavailable)
	r.queue(batches, 2)
	check.NoError(r, r.Shutdown(expired()))
	r.collector.Always(otlptest.Accept())
	return dir
}
