package spoolcmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/internal/record"
)

const aboutLs = `Says what is waiting in the spool at DIR and what was rejected, how old it is and
why. It changes nothing, and works while a program is using the directory.`

var errUnreadable = errors.New("some data cannot be read")

func ls(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var chosen selection
	flags := cli.NewFlags("holdfast spool ls", aboutLs)
	chosen.addTo(flags, "list only the data that was rejected")
	asJSON := flags.Bool("json", false, "print JSON")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	out := &output{w: stderr}
	queues, err := chosen.queues(true, out)
	if err != nil {
		return err
	}
	summaries := []*summary{}
	for _, q := range queues {
		summaries = append(summaries, summarize(ctx, q, out.problem)...)
	}
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case *asJSON:
		err = printJSON(stdout, summaries)
	default:
		_, err = stdout.Write(table(summaries))
	}
	if err == nil && out.failed() {
		return errUnreadable
	}
	return err
}

func printJSON(w io.Writer, summaries []*summary) error {
	text, err := json.MarshalIndent(map[string]any{"queues": summaries}, "", "  ")
	if err == nil {
		_, err = w.Write(append(cli.PrintableJSON(text), '\n'))
	}
	return err
}

func table(summaries []*summary) []byte {
	if len(summaries) == 0 {
		return []byte("No data.\n")
	}
	hasTenants := slices.ContainsFunc(summaries, func(s *summary) bool { return len(s.Tenant) > 0 })
	var b bytes.Buffer
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if hasTenants {
		fmt.Fprint(w, "TENANT\t")
	}
	fmt.Fprintln(w, "SIGNAL\tSTATE\tITEMS\tBATCHES\tSIZE\tOLDEST\tNEWEST\tMARK")
	for _, s := range summaries {
		if hasTenants {
			fmt.Fprint(w, cmp.Or(record.Clean(s.Tenant.String()), "-"), "\t")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", s.Signal, s.State, humanize.Comma(s.Items), humanize.Comma(s.Batches),
			humanize.IBytes(uint64(s.Bytes)), humanize.Time(s.Oldest), humanize.Time(s.Newest), cmp.Or(s.Mark, "-"))
	}
	_ = w.Flush() // a buffer cannot fail

	heading := "\nWhy data was rejected:\n"
	for _, s := range summaries {
		what := s.noun
		if len(s.Tenant) > 0 {
			what += " of " + record.Clean(s.Tenant.String())
		}
		for _, r := range s.Reasons {
			fmt.Fprintf(&b, "%s  %s %s: %s\n", heading, humanize.Comma(r.Items), what, record.Clean(r.Text))
			heading = ""
		}
	}
	return b.Bytes()
}
