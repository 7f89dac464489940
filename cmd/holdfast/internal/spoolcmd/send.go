package spoolcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.opentelemetry.io/otel"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
)

const aboutSend = `Delivers the data that is waiting in the spool at DIR, however old, and removes what
has arrived. It leaves alone what a running program holds. The OTEL_EXPORTER_OTLP_*
variables give the protocol, the headers and TLS. The exit status is 0 only if all
of the data has arrived. An interruption can repeat the batches in flight.

While it sends from a spool that is not shared, no exporter can open that. Metrics
go one batch at a time; HOLDFAST_STRICT_RETRIES=true skips one that always gets a 500.`

// queuesAtOnce bounds memory and connections, and lets a spool's three signals wait
// for a dead backend at the same time.
const queuesAtOnce = 3

func send(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var chosen selection
	flags := cli.NewFlags("holdfast spool send", aboutSend)
	chosen.addTo(flags, "send the data that was rejected instead")
	endpoint := flags.String("endpoint", "", "the backend's base `URL`, in place of the variables' endpoints")
	patience := 30 * time.Second
	flags.Func("patience", "give up when the backend has taken nothing for this `time` (default 30s)", func(text string) (err error) {
		patience, err = config.ParseTime(text)
		return err
	})
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	if strings.EqualFold(strings.Trim(*endpoint, "<> "), "URL") { // as the page and the docs write it
		return cli.Usagef("--endpoint: put the backend's address in place of %s, such as https://collector:4318", *endpoint)
	}
	out := &output{w: stderr}
	queues, err := chosen.queues(false, out)
	if err != nil {
		return err
	}

	// All that can be checked is checked before anything is sent.
	var transfers []*transfer
	var items int64
	for _, q := range queues {
		t := &transfer{queue: q, patience: patience, out: out}
		summaries := summarize(ctx, q, func(error) { t.damaged = true }) // the transfer will print the error
		if len(summaries) == 0 && !t.damaged {
			continue
		}
		if t.settings, err = settingsFor(q.signal, *endpoint); err == nil {
			err = errors.Join(t.restrictMarks(summaries), checkUser(q.dir))
		}
		if err != nil {
			return err
		}
		transfers, items = append(transfers, t), items+totalItems(summaries)
	}
	if len(transfers) == 0 && len(chosen.marks) > 0 && !slices.Contains(chosen.marks, allMarks) && ctx.Err() == nil {
		return errors.New("there is no data with that mark")
	}

	for _, t := range transfers { // one at a time, since the signals share their journals
		t.queue.recoverJournals(t.problem)
	}

	// The exporters' reports would call data dropped that is still in the spool.
	defer otel.SetErrorHandler(otel.GetErrorHandler())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	out.showBar(items)
	var running errgroup.Group
	running.SetLimit(queuesAtOnce)
	for _, t := range transfers {
		running.Go(func() error { t.run(ctx); return nil })
	}
	_ = running.Wait() // each transfer prints its own problems
	out.hideBar()
	return printResults(ctx, stdout, transfers, out)
}

// settingsFor is stricter than an exporter, which falls back on its defaults: data
// that is sent to the wrong place is gone from the spool.
func settingsFor(signal *encode.Signal, endpoint string) (*config.Settings, error) {
	if endpoint == "" && !config.EndpointInEnv(signal) {
		return nil, cli.Usagef("name the backend for %s with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT", signal.Name)
	}
	s, ignored, err := target.Load(signal, endpoint)
	if err == nil && len(ignored) > 0 {
		return nil, fmt.Errorf("nothing is sent while a setting is wrong:\n%s", strings.Join(ignored, "\n"))
	}
	return s, err
}

// printResults prints what each transfer did, and returns nil if all of the data has arrived.
func printResults(ctx context.Context, w io.Writer, transfers []*transfer, out *output) error {
	var left int64
	for _, t := range transfers {
		line := fmt.Sprintf("%s: %s %s delivered", t.queue, humanize.Comma(t.delivered.Load()), t.queue.signal.Noun)
		left += t.left
		if t.left > 0 {
			line += fmt.Sprintf(", %s still in the spool", humanize.Comma(t.left))
		}
		fmt.Fprintln(w, cli.Printable(line))
	}
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w; what has not arrived is still in the spool", errInterrupted)
	case left > 0 || out.failed():
		return errors.New("not all of the data has arrived")
	case len(transfers) == 0:
		fmt.Fprintln(w, "Nothing to send.")
	}
	return nil
}
