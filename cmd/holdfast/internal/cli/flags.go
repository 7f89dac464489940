package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
)

// Flags are a command's flags and operands. A flag takes one dash or two, and may
// come before or after the operands. Everything after "--" is an operand.
type Flags struct {
	*flag.FlagSet
	about    string
	operands []operand
}

type operand struct {
	name  string
	value *string
}

// NewFlags returns no flags yet, for the command of that full name. Its help
// begins with about.
func NewFlags(name, about string) *Flags {
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return &Flags{FlagSet: set, about: about}
}

// Operand adds an argument that must be given.
func (f *Flags) Operand(value *string, name string) {
	f.operands = append(f.operands, operand{name, value})
}

// Parse reads args. If they ask for help, it prints that and returns
// flag.ErrHelp. Its other errors match ErrUsage.
func (f *Flags) Parse(args []string, stdout io.Writer) error {
	f.VisitAll(func(each *flag.Flag) { each.Value = cleaned{each.Value} })
	var given, literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	// Package flag stops at each operand.
	for len(args) > 0 {
		switch err := f.FlagSet.Parse(args); {
		case errors.Is(err, flag.ErrHelp):
			f.printHelp(stdout)
			return err
		case err != nil:
			return Usagef("%s", record.Message(err))
		}
		args = f.Args()
		if len(args) > 0 {
			given, args = append(given, args[0]), args[1:]
		}
	}
	return f.setOperands(append(given, literal...))
}

// cleaned gives a flag its value without the spaces and quotes that a Compose file or a
// manifest may leave around it.
type cleaned struct{ flag.Value }

func (c cleaned) Set(text string) error { return c.Value.Set(setting.Clean(text)) }

func (c cleaned) IsBoolFlag() bool {
	inner, ok := c.Value.(interface{ IsBoolFlag() bool })
	return ok && inner.IsBoolFlag()
}

func (f *Flags) setOperands(given []string) error {
	if len(given) > len(f.operands) {
		return Usagef("unexpected argument %q", record.Clean(given[len(f.operands)]))
	}
	for i, o := range f.operands {
		if i >= len(given) || strings.TrimSpace(given[i]) == "" {
			return Usagef("%s is missing", o.name)
		}
		*o.value = given[i]
	}
	return nil
}

func (f *Flags) printHelp(w io.Writer) {
	var synopsis, list strings.Builder
	f.VisitAll(func(each *flag.Flag) {
		value, usage := flag.UnquoteUsage(each)
		if !slices.Contains([]string{"", "0", "0s", "false"}, each.DefValue) {
			usage += " (default " + each.DefValue + ")"
		}
		fmt.Fprintf(&list, "  %s\n        %s\n", strings.TrimSpace("--"+each.Name+" "+value), usage)
	})
	if list.Len() > 0 {
		synopsis.WriteString(" [flags]")
	}
	for _, o := range f.operands {
		synopsis.WriteString(" " + o.name)
	}
	fmt.Fprintf(w, "Usage: %s%s\n\n%s\n", f.Name(), &synopsis, f.about)
	if list.Len() > 0 {
		fmt.Fprintf(w, "\nFlags:\n%s", &list)
	}
}
