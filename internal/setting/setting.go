// Package setting reads settings and their files as people really write them, and has
// the errors that name a setting. Those name it as a Go option, and a command can give
// it the name of its own flag instead.
package setting

import (
	"cmp"
	"errors"
	"strings"
)

// Error is an error about one setting.
type Error struct {
	// Name is the option's, such as "WithMaxAge".
	Name string
	Err  error
	// limit says that the setting is valid, and that its limit was reached.
	limit bool
}

// Invalid returns the error "name: err", for a value that cannot be used.
func Invalid(name string, err error) error { return &Error{Name: name, Err: err} }

// Limit returns the error "text (see name)", for a limit that the setting can raise.
func Limit(name, text string) error { return &Error{Name: name, Err: errors.New(text), limit: true} }

func (e *Error) Error() string {
	if e.limit {
		return e.Err.Error() + " (see " + e.Name + ")"
	}
	return e.Name + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Names maps options to the flags or variables that a command has for them.
type Names map[string]string

// Describe returns the text of err for the command's user. Each [Error] in it has
// the command's name for its setting, and the library's prefix is left out.
func (n Names) Describe(err error) string {
	return strings.ReplaceAll(n.rename(err.Error(), err), "holdfast: ", "")
}

// rename replaces the text of each Error in err's tree. Wrapping with fmt.Errorf
// has copied that text, so it is too late to change the Error itself.
func (n Names) rename(text string, err error) string {
	switch e := err.(type) { //nolint:errorlint // it visits every error in the tree
	case *Error:
		renamed := Error{cmp.Or(n[e.Name], e.Name), e.Err, e.limit}
		// One flag stands for an option and the option that was given to it.
		if inner, ok := errors.AsType[*Error](e.Err); ok && n[e.Name] != "" && n[inner.Name] != "" {
			renamed.Err = inner.Err
		}
		return n.rename(strings.Replace(text, e.Error(), renamed.Error(), 1), renamed.Err)
	case interface{ Unwrap() error }:
		return n.rename(text, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range e.Unwrap() {
			text = n.rename(text, cause)
		}
	}
	return text
}
