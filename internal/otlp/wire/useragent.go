package wire

import (
	"runtime/debug"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

// UserAgent identifies the exporters to collectors, by name and version.
var UserAgent = "holdfast OTLP Exporter Go/" + version()

// version is the module's, as the go command recorded it in the program. A
// checkout that is used through a replace directive has none.
func version() string {
	const unknown = "0.0.0-devel"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path != telemetry.ScopeName { // which is the module's path
			continue
		}
		if m.Replace != nil {
			m = m.Replace
		}
		if v, ok := strings.CutPrefix(m.Version, "v"); ok {
			return v
		}
	}
	return unknown
}
