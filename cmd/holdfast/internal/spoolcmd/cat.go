package spoolcmd

import (
	"context"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

const aboutCat = `Prints the data that is waiting in the spool at DIR, as one line of OTLP/JSON for
each batch. It changes nothing, and works while a program is using the directory.`

func cat(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var chosen selection
	flags := cli.NewFlags("holdfast spool cat", aboutCat)
	chosen.addTo(flags, "print the data that was rejected instead")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	out := &output{w: stderr}
	queues, err := chosen.queues(false, out)
	if err != nil {
		return err
	}
	var codec spool.Codec
	for _, q := range queues {
		for e := range q.chosen(ctx, q.walk(), out.problem) {
			if line, err := jsonOf(q, e, &codec); err != nil {
				out.problem(err)
			} else if _, err := stdout.Write(append(line, '\n')); err != nil {
				return err
			}
		}
	}
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case out.failed():
		return errUnreadable
	}
	return nil
}

func jsonOf(q queue, e *spool.Entry, codec *spool.Codec) ([]byte, error) {
	request, err := q.request(e, codec)
	if err != nil {
		return nil, err
	}
	text, err := decode.ToJSON(q.signal, request)
	if err != nil {
		return nil, fmt.Errorf("%s: a batch of %d items is not OTLP %s: %w", q.path(), e.Items, q.signal.Name, err)
	}
	return cli.PrintableJSON(text), nil
}
