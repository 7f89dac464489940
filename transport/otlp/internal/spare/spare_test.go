package spare_test

import (
	"runtime"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/internal/spare"
)

func TestOnlyAFewValuesOfUsualSizeOutlastTheGarbageCollector(t *testing.T) {
	pool := spare.Pool[string]{Keep: 2}
	pool.Put("outsized", true)
	for _, value := range []string{"first", "second", "one too many"} {
		pool.Put(value, false)
	}
	runtime.GC()
	runtime.GC()
	var left []string
	for value, ok := pool.Get(); ok; value, ok = pool.Get() {
		left = append(left, value)
	}
	check.Equal(t, "values", left, []string{"second", "first"})
}
