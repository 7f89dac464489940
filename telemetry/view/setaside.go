package view

import (
	"regexp"
	"runtime"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

type setAside struct {
	Items int64  `json:"items"`
	Dir   string `json:"dir"`
	// Command sends the items again, once the reader has filled in URL.
	Command string `json:"command"`
	Summary string `json:"summary"`
}

func newSetAside(from telemetry.SetAside) *setAside {
	if from.Items <= 0 {
		return nil
	}
	return &setAside{
		Items: from.Items, Dir: clean(from.Dir),
		Command: "holdfast spool send --rejected --endpoint URL " + shellWord(from.Dir, runtime.GOOS == "windows"),
		Summary: plural(from.Items, "rejected item") + " set aside",
	}
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes dir for the system's shell. If it cannot be shown exactly, or
// quoted safely, the reader gets a placeholder.
func shellWord(dir string, windows bool) string {
	// Windows has two shells, and between double quotes each heeds some of these.
	if dir == "" || clean(dir) != dir || windows && strings.ContainsAny(dir, "\"%!$`“”„") {
		return "DIR"
	}
	if strings.HasPrefix(dir, "-") { // or it would be read as a flag
		dir = "./" + dir
	}
	switch {
	case plainPath.MatchString(dir):
		return dir
	case windows && strings.HasSuffix(dir, `\`): // which would escape the quote
		return `"` + dir + `."`
	case windows:
		return `"` + dir + `"`
	}
	return "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
}
