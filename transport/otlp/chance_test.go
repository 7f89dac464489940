package otlp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/transport/otlp"
)

// An item from further back in line would make those before it too late, if it were the first to pass.
func TestRefusalsByChanceAfterAnOutageCostNoOrder(t *testing.T) {
	for run := range 10 {
		t.Run(fmt.Sprint(run, " in a row"), func(t *testing.T) {
			inBubble(t, metrics, protobufWire, func(r *rig) {
				m := (&model{status: 500, latency: time.Millisecond, down: true, strictOrder: true}).serve(r)
				r.start(otlp.WithoutSuccessSpans())
				m.steadily(r, 4, 10*time.Second, time.Minute)
				m.change(func() { m.down, m.chance = false, strings.Repeat("x", run) })
				r.sleep(2 * time.Minute)
				m.wantGoodData(r, 0)
			})
		})
	}
}

// The backend has yet to accept anything that it refused, and so seems to have one bad item.
func TestRefusalsByChanceInASearchCostNoOrder(t *testing.T) {
	for run := range 11 {
		t.Run(fmt.Sprint(run, " in a row"), func(t *testing.T) {
			inBubble(t, metrics, protobufWire, func(r *rig) {
				m := (&model{status: 500, latency: time.Millisecond, strictOrder: true}).serve(r)
				m.chance = ".xx." + strings.Repeat("x", run) + ".x"
				r.start(otlp.WithoutSuccessSpans())
				for range 4 {
					m.export(r, 24)
				}
				r.sleep(time.Minute)
				m.wantGoodData(r, 0)
			})
		})
	}
}
