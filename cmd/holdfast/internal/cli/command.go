// Package cli is what the subcommands of the holdfast command share: choosing
// one, reading flags, and writing to a terminal.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
)

// A Command is a subcommand. Run gets the arguments after its name. It returns
// flag.ErrHelp once it has printed its help, and an error that matches ErrUsage
// for arguments that make no sense. Any other error is a failure.
type Command struct {
	Name, Summary string
	Run           func(ctx context.Context, args []string, stdout, stderr io.Writer) error
}

// ErrUsage means that the command line is wrong, and that nothing was done.
var ErrUsage = errors.New("wrong usage")

// Usagef returns an error that matches ErrUsage.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

type usageError struct{ error }

func (usageError) Is(target error) bool { return target == ErrUsage }

// commandError is an error with the full name of the command that returned it.
type commandError struct {
	command string
	err     error
}

func (e commandError) Unwrap() error { return e.err }

func (e commandError) Error() string {
	// The library's errors begin with its name, which the command's name repeats.
	text := e.command + ": " + strings.TrimPrefix(e.err.Error(), "holdfast: ")
	if errors.Is(e.err, ErrUsage) {
		text += fmt.Sprintf("\nRun '%s --help' for usage.", e.command)
	}
	return text
}

// Dispatch runs the one of commands that args begins with. The parent is what
// was typed before that, such as "holdfast spool".
func Dispatch(ctx context.Context, parent string, commands []Command, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		printCommands(stderr, parent, commands)
		return commandError{parent, Usagef("name a command")}
	}
	// Without its dashes, --version is a command and --help is "help".
	name := strings.TrimLeft(strings.ToLower(strings.TrimSpace(args[0])), "-")
	if name == "help" || name == "h" {
		if len(args) > 1 && args[1] != args[0] {
			return Dispatch(ctx, parent, commands, append(args[1:len(args):len(args)], "--help"), stdout, stderr)
		}
		printCommands(stdout, parent, commands)
		return flag.ErrHelp
	}
	var names []string
	for _, c := range commands {
		names = append(names, c.Name)
		if c.Name != name {
			continue
		}
		err := c.Run(ctx, args[1:], stdout, stderr)
		if _, named := errors.AsType[commandError](err); err == nil || named {
			return err
		}
		return commandError{parent + " " + c.Name, err}
	}
	// What follows an equals sign may be a URL with a password.
	typed, _, _ := strings.Cut(args[0], "=")
	return commandError{parent, Usagef("%q is not a command; begin with one of %s", typed, strings.Join(names, ", "))}
}

func printCommands(w io.Writer, parent string, commands []Command) {
	fmt.Fprintf(w, "Usage: %s COMMAND [flags]\n\nCommands:\n", parent)
	for _, c := range commands {
		fmt.Fprintf(w, "  %-9s%s\n", c.Name, c.Summary)
	}
	fmt.Fprintf(w, "\nRun '%s COMMAND --help' for a command's flags.\n", parent)
}
