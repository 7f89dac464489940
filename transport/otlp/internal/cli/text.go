package cli

import (
	"strings"
	"unicode"
)

// Printable replaces what a terminal might take for a command. Line breaks stay,
// so text from a server or a file must go through record.Clean, which makes it
// one line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
