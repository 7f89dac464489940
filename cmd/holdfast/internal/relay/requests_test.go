package relay

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

type closeCount int

func (c *closeCount) Close() error {
	*c++
	return nil
}

func TestOnlyASlowRequestGivesWayToANewOne(t *testing.T) {
	r, start := &requests{max: 1}, time.Now()
	var slow, other closeCount
	endSlow, err := r.begin(&slow, start)
	check.NoError(t, err)
	_, err = r.begin(&other, start.Add(slowAfter-1))
	check.ErrorHas(t, err, "too many requests")

	endOther, err := r.begin(&other, start.Add(slowAfter))
	check.NoError(t, err)
	endSlow()
	_, err = r.begin(&other, start.Add(slowAfter))
	check.ErrorHas(t, err, "too many requests")
	endOther()
	_, err = r.begin(&other, start.Add(slowAfter))
	check.NoError(t, err)
	check.Equal(t, "connections closed", []closeCount{slow, other}, []closeCount{1, 0})
}
