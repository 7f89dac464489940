package spoolcmd

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
)

// A selection is the part of a spool that the command line names.
type selection struct {
	dir      string
	rejected bool
	signals  cli.Signals
	marks    marks
}

func (s *selection) addTo(flags *cli.Flags, rejectedUsage string) {
	flags.Operand(&s.dir, "DIR")
	flags.BoolVar(&s.rejected, "rejected", false, rejectedUsage)
	flags.Var(&s.signals, "signal", "only these `signals`, of traces, metrics and logs")
	flags.Var(&s.marks, "mark", "only the data with these `marks`, as ls shows them, or \"all\"")
}

// queues returns the waiting data's queues, or the rejected data's if those were
// asked for. With both, it returns the rejected data's in any case.
func (s *selection) queues(both bool, out *output) ([]queue, error) {
	found, onlyRejected, err := locate(s.dir, out)
	if err != nil {
		return nil, err
	}
	onlyRejected = onlyRejected || s.rejected
	var chosen []queue
	for _, q := range found {
		if !slices.Contains(s.signals.Chosen(), q.signal) {
			continue
		}
		q.marks = s.marks
		if !onlyRejected {
			chosen = append(chosen, q)
		}
		q.rejected = true
		if onlyRejected || both {
			chosen = append(chosen, q)
		}
	}
	return chosen, nil
}

// marks is a flag that lists marks. A mark is a hash
// of the endpoint and the headers that some data was meant for.
type marks []string

const allMarks = "all"

var markID = regexp.MustCompile(`^([0-9a-f]{12}|` + allMarks + `)$`)

func (m *marks) String() string { return strings.Join(*m, ",") }

func (m *marks) Set(list string) error {
	ids := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !markID.MatchString(id) }) {
		return errors.New(`want a mark of 12 hexadecimal digits, as ls shows it, or "all"`)
	}
	*m = append(*m, ids...)
	return nil
}

// include is true of format 1, which has no mark, as it is for exporters.
func (m marks) include(id string) bool {
	return len(m) == 0 || id == "" || slices.Contains(m, id) || slices.Contains(m, allMarks)
}
