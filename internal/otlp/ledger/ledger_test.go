package ledger_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

var (
	errBad  = record.Typed("400", errors.New("bad data"))
	errFull = record.Typed("queue_full", errors.New("no room"))
)

func TestAnItemIsInOneCountFromAProcessorToItsEnd(t *testing.T) {
	var l ledger.Ledger
	l.Expect(10)
	check.Equal(t, "in the processor", l.Counts(), telemetry.Items{Queued: 10})
	l.Expect(-9)
	l.Take(9)
	l.Resend(9)
	check.Equal(t, "handed over and sent twice", l.Counts(), telemetry.Items{Queued: 10, Resent: 9})
	l.Deliver(4)
	l.Lose(now(ledger.Rejected(3, errBad)))
	l.Lose(now(ledger.Dropped(2, errFull)))
	check.Equal(t, "finished", l.Counts(), telemetry.Items{Delivered: 4, Rejected: 3, Dropped: 2, Queued: 1, Resent: 9})
}

func now(l ledger.Loss) ledger.Total { return l.During(time.Now(), time.Now()) }

func TestAnErrorAddsUpAKindAndGivesItsLatestCause(t *testing.T) {
	var losses ledger.Losses
	check.NoError(t, losses.Err("spans"))
	losses.Add(now(ledger.Dropped(1, io.EOF)))
	losses.Add(now(ledger.Dropped(2, errFull)))
	err := losses.Err("spans")
	check.Equal(t, "text", err.Error(), "3 spans dropped: no room")
	check.Equal(t, "it matches the other kind", errors.Is(err, ledger.ErrRejected), false)
}

func TestAnErrorMatchesBothKindsAndGivesTheLargerOnesReason(t *testing.T) {
	for dropped, reason := range map[int]string{1: "400", 5: "queue_full"} {
		var losses ledger.Losses
		losses.Add(now(ledger.Rejected(3, errBad)))
		losses.Add(now(ledger.Dropped(dropped, errFull)))
		err := losses.Err("spans")
		check.ErrorIs(t, err, ledger.ErrRejected, ledger.ErrDropped, errBad, errFull)
		loss, ok := errors.AsType[*ledger.LossError](err)
		if !ok {
			t.Fatalf("%T is no LossError", err)
		}
		check.Equal(t, "items and reason", []any{loss.Items, loss.Reason}, []any{int64(3 + dropped), reason})
	}
}

func TestAMarkedCauseKeepsItsWords(t *testing.T) {
	tooLarge, unencodable := ledger.TooLarge(io.EOF), ledger.Unencodable(io.EOF)
	check.ErrorIs(t, tooLarge, ledger.ErrTooLarge, io.EOF)
	check.ErrorIs(t, unencodable, ledger.ErrEncoding, io.EOF)
	check.Equal(t, "texts and types", []string{tooLarge.Error(), record.ErrorType(tooLarge), unencodable.Error(), record.ErrorType(unencodable)},
		[]string{"EOF", "too_large", "EOF", "encoding"})
}
