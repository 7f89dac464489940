package check

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Property checks prop with rapid, on the same inputs in every run unless
// -rapid.seed asks for others.
func Property(t *testing.T, prop func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		NoError(t, seed.Set("1"))
	}
	rapid.Check(t, prop)
}
