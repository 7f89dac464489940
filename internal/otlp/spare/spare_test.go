package spare

import (
	"runtime"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

func TestWhatOutlastsTheGarbageCollectorIsBounded(t *testing.T) {
	const half = maxKeptBytes / 2
	for name, c := range map[string]struct{ put, want []int }{
		"by size":   {[]int{maxKeptBytes + 1, half, half - 1, 2, 1}, []int{1, half - 1, half}},
		"by number": {slices.Repeat([]int{1}, maxKept+1), slices.Repeat([]int{1}, maxKept)},
	} {
		var pool Pool[int]
		for range 2 { // what is taken out makes room again
			for _, size := range c.put {
				pool.Put(size, size)
			}
			runtime.GC()
			runtime.GC()
			var left []int
			for size, ok := pool.Get(); ok; size, ok = pool.Get() {
				left = append(left, size)
			}
			check.Equal(t, name, left, c.want)
		}
	}
}

func TestAHugeValueIsNotPooledAtAll(t *testing.T) {
	var pool Pool[string]
	pool.Put("huge", maxPooledBytes+1)
	_, ok := pool.Get()
	check.Equal(t, "pooled", ok, false)
}
