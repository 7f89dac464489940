package spoolcmd

import (
	"maps"
	"slices"
	"strings"
)

// A tenant is the headers that a relay passes on with some data.
type tenant map[string]string

func (t tenant) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		pairs = append(pairs, name+"="+t[name])
	}
	return strings.Join(pairs, ",")
}
