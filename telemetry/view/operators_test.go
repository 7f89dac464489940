package view_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestOperatorsReadFlags(t *testing.T) {
	names := map[string]string{"WithSpool": "--spool", "WithSpoolBytes": "--spool-mib", "holdfast: the": "the", "": "?"}
	for message, want := range map[string]string{
		"the spool is full (see WithSpoolBytes)":     "the spool is full (see --spool-mib)",
		"holdfast: the WithSpool, WithSpoolSync: no": "the --spool, WithSpoolSync: no",
		"the queue is full (see WithQueueBytes): x":  "the queue is full: x",
	} {
		r := newFixture(t, view.ForOperators(names))
		r.fail("db", errors.New(message))
		r.Watch(fixed(telemetry.Status{LastError: message}))
		contains(t, get(r.Handler(), "/?format=json").Body.String(), `"last_error":"`+want+`"`, `"error":"`+want+`"`)
	}
}

func TestOperatorsGetNoAdviceOnCode(t *testing.T) {
	text := newFixture(t, view.ForOperators(nil)).text()
	contains(t, text, "Nothing has been sent yet.")
	check.Equal(t, "advice", strings.Contains(text, "WithSpanProcessor"), false)
}
