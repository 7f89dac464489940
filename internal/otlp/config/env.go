package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/setting"
)

// An environment reads one signal's variables. It ignores a bad one, with a warning
// that leaves out the value, which may be a secret put in the wrong place.
type environment struct {
	signal   *encode.Signal
	problems *Problems
}

// variable passes a variable that is set to use, and warns if use refuses it.
func (env environment) variable(name string, use func(value string) error) {
	if value := setting.Getenv(name); value != "" {
		if err := use(value); err != nil {
			env.problems.Ignore(name, err)
		}
	}
}

// choice passes a variable to use in lower case, if it is one of the choices.
func (env environment) choice(name string, use func(string), choices ...string) {
	env.variable(name, func(value string) error {
		value = strings.ToLower(value)
		if !slices.Contains(choices, value) {
			return fmt.Errorf("want one of %s", strings.Join(choices, ", "))
		}
		use(value)
		return nil
	})
}

// parsed is a use for variable, which stores a value that parse accepts.
func parsed[T any](into *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*into = value
		}
		return err
	}
}

// headers reads "name=value,name=value", with percent-encoded values. A quote that is part
// of a value is encoded too, as the specification asks.
func (env environment) headers(variable string, grpc bool) wire.Headers {
	headers := wire.Headers{}
	for i, entry := range setting.List(os.Getenv(variable)) {
		what := fmt.Sprintf("entry %d of %s", i+1, variable)
		if name, value, err := setting.Pair(entry); err != nil {
			env.problems.Ignore(what, err)
		} else if !headers.Add(name, value, grpc) {
			env.problems.Ignore(what, wire.ErrHeader)
		}
	}
	return headers
}
