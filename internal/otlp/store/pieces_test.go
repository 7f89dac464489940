package store

import (
	"bytes"
	"crypto/rand"
	"testing"
)

func TestPiecesWasteLittle(t *testing.T) {
	for _, size := range []int{1, pageSize, pageSize + 1, 33 << 10, 1<<20 + 1} {
		data := bytes.Clone(make([]byte, size))
		_, _ = rand.Read(data)
		if p := split(data); !bytes.Equal(p.join(), data) || p.held() < size || p.held() > size+256 {
			t.Errorf("%d bytes come back as %d, and take %d", size, len(p.join()), p.held())
		}
	}
}
