package view

import (
	"fmt"
	"regexp"
	"runtime"

	"github.com/holdfast/holdfast/telemetry"
)

// stranded is the data of one mark that no running process may send.
type stranded struct {
	Mark    string `json:"mark"`
	Items   int64  `json:"items"`
	Expires millis `json:"expires_ms,omitzero"`
	// Command sends the items, once the reader has filled in URL.
	Command string `json:"command"`
	Summary string `json:"summary"`
}

var plainWord = regexp.MustCompile(`^\w+$`)

func newStranded(from *telemetry.Stranded, now millis) (all []stranded) {
	if from == nil {
		return nil
	}
	wordOr := func(text, placeholder string) string {
		if plainWord.MatchString(text) {
			return text
		}
		return placeholder
	}
	for _, data := range from.ByMark {
		s := stranded{
			Mark: wordOr(data.Mark, "MARK"), Items: data.Items, Expires: instant(data.Expires),
			Summary: plural(data.Items, "item") + " stranded, for another endpoint or other headers",
		}
		if s.Expires > now {
			s.Summary += fmt.Sprintf("; the first expires in %v", s.Expires-now)
		}
		s.Command = fmt.Sprintf("holdfast spool send --signal %s --mark %s --endpoint URL %s",
			wordOr(from.Signal, "SIGNAL"), s.Mark, shellWord(from.Dir, runtime.GOOS == "windows"))
		all = append(all, s)
	}
	return all
}
