package view

import (
	"maps"
	"regexp"
	"strings"
)

// ForOperators is for a program whose page is read by people who run it and
// cannot change its code. The views then give no advice to call Go functions.
//
// In messages, each key of names, such as "WithMaxAge", is replaced by its
// value, such as "--max-age". A pointer to any other option is left out. The map
// may be nil.
func ForOperators(names map[string]string) Option {
	w := newWording(names)
	return func(s *settings) { s.wording = w }
}

// optionPointer is how an error from setting.Limit refers to an option.
var optionPointer = regexp.MustCompile(` \(see With\w+\)`)

// wording puts messages in an operator's terms. A nil one is for programmers. It
// works on text, since spans and statuses hold no error values.
type wording struct {
	names   map[string]string
	pattern *regexp.Regexp // matches the keys of names, and any word
}

func newWording(names map[string]string) *wording {
	var choices []string
	for key := range names {
		choices = append(choices, regexp.QuoteMeta(strings.ToValidUTF8(key, "")))
	}
	// The longest match wins, so "WithSpool" leaves the word "WithSpoolSync" alone.
	pattern := regexp.MustCompile(strings.Join(append(choices, `\w+`), "|"))
	pattern.Longest()
	return &wording{maps.Clone(names), pattern}
}

// message returns text that is clean, and in the reader's terms.
func (w *wording) message(text string) string {
	text = clean(text)
	if w == nil || text == "" {
		return text
	}
	text = w.pattern.ReplaceAllStringFunc(text, func(match string) string {
		if name, ok := w.names[match]; ok && match != "" {
			return name
		}
		return match
	})
	return clean(optionPointer.ReplaceAllString(text, ""))
}
