package view

import (
	"regexp"
	"runtime"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

const onWindows = runtime.GOOS == "windows"

var (
	plainWord = regexp.MustCompile(`^[\w./:-]+$`)
	validMark = regexp.MustCompile(`^\w+$`)
)

// sendCommand returns the command that sends the data of one mark in a signal's
// directory, and says in words what that needs besides. The target is known only for
// its own mark: other data must not go there unless the reader decides so.
func sendCommand(dir, mark string, rejected bool, target telemetry.Target) (command, needs string) {
	words := []string{"holdfast spool send"}
	if rejected {
		words = append(words, "--rejected")
	}
	if validMark.MatchString(mark) {
		words = append(words, "--mark", mark)
	} else if mark != "" { // the first format has none
		words = append(words, "--mark", "MARK")
	}
	if mark == "" || mark != target.Mark {
		return strings.Join(append(words, "--endpoint", "URL", pathWord(dir)), " "),
			"It is for another endpoint or other headers. Put that backend's address in place of URL, and its headers in OTEL_EXPORTER_OTLP_HEADERS."
	}

	var variables, settings []string
	prefix := "OTEL_EXPORTER_OTLP_" + strings.ToUpper(clean(target.Signal))
	if target.Protocol != "http/protobuf" {
		variables = append(variables, prefix+"_PROTOCOL="+shellWord(target.Protocol, "PROTOCOL"))
	}
	switch base, usual := strings.CutSuffix(target.URL, "/v1/"+target.Signal); {
	case shellWord(target.URL, "") == "":
		words, needs = append(words, "--endpoint", "URL"), "Put the backend's address in place of URL. "
	case usual || target.Protocol == "grpc":
		words = append(words, "--endpoint", shellWord(base, "URL"))
	default: // the flag would add to its path
		variables = append(variables, prefix+"_ENDPOINT="+shellWord(target.URL, "URL"))
	}
	if onWindows { // whose shells take no variables before a command
		variables, settings = nil, variables
	}
	if target.Needs != "" {
		settings = append(settings, clean(target.Needs))
	}
	if len(settings) > 0 {
		needs += "First set " + strings.Join(settings, "; ") + "."
	}
	return strings.Join(append(append(variables, words...), pathWord(dir)), " "), strings.TrimSpace(needs)
}

func pathWord(dir string) string {
	if strings.HasPrefix(dir, "-") { // or it would be read as a flag
		dir = "./" + dir
	}
	return shellWord(dir, "DIR")
}

// shellWord quotes text for the system's shell. If it cannot be shown exactly, or
// quoted safely, the reader gets the placeholder.
func shellWord(text, placeholder string) string {
	switch {
	// Windows has two shells, and between double quotes each heeds some of these.
	case text == "" || clean(text) != text || onWindows && strings.ContainsAny(text, "\"%!$`“”„"):
		return placeholder
	case plainWord.MatchString(text):
		return text
	case onWindows:
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
