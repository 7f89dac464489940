package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// Signals is a flag that chooses among the signals. It takes a list, and may be
// given several times.
type Signals struct{ named []*encode.Signal }

// Chosen returns the signals that were named, or all if none was.
func (s *Signals) Chosen() []*encode.Signal {
	return slices.DeleteFunc(slices.Clone(encode.Signals), func(signal *encode.Signal) bool {
		return len(s.named) > 0 && !slices.Contains(s.named, signal)
	})
}

// Set implements flag.Value.
func (s *Signals) Set(list string) error {
	errUnknown := errors.New("want traces, metrics or logs")
	names := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(names) == 0 {
		return errUnknown
	}
	for _, name := range names {
		i := slices.IndexFunc(encode.Signals, func(signal *encode.Signal) bool { return signal.Name == name || signal.Name == name+"s" })
		if i < 0 {
			return errUnknown
		}
		s.named = append(s.named, encode.Signals[i])
	}
	return nil
}

// String implements flag.Value.
func (s *Signals) String() string {
	var names []string
	for _, signal := range s.named {
		names = append(names, signal.Name)
	}
	return strings.Join(names, ",")
}
