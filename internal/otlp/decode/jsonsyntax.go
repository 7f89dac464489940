package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// checkSyntax returns nil for one JSON document in UTF-8. It names the usual mistakes, of
// which encoding/json would quote only a character.
func checkSyntax(text []byte) error {
	if json.Valid(text) {
		return checkUTF8(text)
	}
	switch start := text[:min(2, len(text))]; {
	case string(start) == "\x1f\x8b":
		return errors.New("the body is compressed with gzip, and no Content-Encoding says so")
	case string(start) == "\xff\xfe", string(start) == "\xfe\xff", bytes.IndexByte(start, 0) >= 0:
		return errors.New("the JSON is not UTF-8: it seems to be UTF-16 or UTF-32")
	}
	err := json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset > 0 {
		before, rest := text[:syntax.Offset-1], text[syntax.Offset-1:]
		if bytes.HasPrefix(bytes.TrimLeft(rest, ", \t\r\n\uFEFF"), []byte("{")) && json.Valid(before) {
			return fmt.Errorf("the body has several JSON documents, the second at byte %d; send each in a request of its own", len(before))
		}
	}
	return err
}

func checkUTF8(text []byte) error {
	if utf8.Valid(text) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("the JSON is not UTF-8 at byte %d; convert it from Latin-1, or whatever it is", at)
		}
		at += size
	}
}
