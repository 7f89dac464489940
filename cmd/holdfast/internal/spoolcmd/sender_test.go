package spoolcmd

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

type fixedWire struct{ result wire.Result }

func (f *fixedWire) Send(context.Context, wire.Request) wire.Result { return f.result }
func (*fixedWire) Close() error                                     { return nil }

func TestPatienceStartsOverWithProgressAndAllowsOnePause(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		start, gaveUp, failures := time.Now(), make(chan time.Duration, 1), 0
		backend := new(fixedWire)
		w := &watchedWire{Wire: backend, patience: 30 * time.Second, longestPause: time.Hour, onFailure: func(error) { failures++ }}
		w.watchdog = time.AfterFunc(w.patience, func() { gaveUp <- time.Since(start) })
		throttled := wire.Result{Meaning: wire.Meaning{Verdict: wire.NotNow}, Err: errors.New("slow down"), Hint: 80 * time.Second}
		for _, backend.result = range []wire.Result{{}, {}, throttled, throttled, throttled} {
			time.Sleep(20 * time.Second)
			w.Send(t.Context(), wire.Request{})
		}
		check.Equal(t, "gave up after", <-gaveUp, (60+100+30)*time.Second)
		check.Equal(t, "failures told", failures, 1)
	})
}
