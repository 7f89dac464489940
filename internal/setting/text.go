package setting

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// Trim removes the spaces and byte order marks around text.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

// Clean returns the value that a person meant by text. It is Trim, and also removes a
// pair of quotes around the whole, which Docker's --env-file and Windows' set leave
// where a shell would not. Variables and flags go through it, and so do the options that
// name an endpoint, a file or an owner.
func Clean(text string) string {
	text = Trim(text)
	for _, quote := range []string{`"`, `'`} {
		rest, opened := strings.CutPrefix(text, quote)
		if inner, after, closed := strings.Cut(rest, quote); opened && closed && after == "" {
			return Trim(inner)
		}
	}
	return text
}

// Getenv returns a variable's value, cleaned. An empty one counts as unset.
func Getenv(name string) string { return Clean(os.Getenv(name)) }

// List splits text at its commas, and returns the entries that are not empty, cleaned.
func List(text string) (entries []string) {
	for entry := range strings.SplitSeq(Clean(text), ",") {
		if entry = Clean(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Pair splits an entry of a list such as "a=1,b=two%20words", and decodes its value.
func Pair(entry string) (name, value string, err error) {
	name, escaped, found := strings.Cut(entry, "=")
	value, err = url.PathUnescape(Clean(escaped))
	if name = Clean(name); err != nil || !found || name == "" {
		return "", "", errors.New("want name=value, with % written as %25")
	}
	return name, value, nil
}

// Path is Clean for the name of a file or directory. It also replaces a leading ~ with
// the home directory, as only a shell would otherwise.
func Path(text string) (string, error) {
	path := Clean(text)
	rest, inHome := strings.CutPrefix(path, "~")
	if !inHome {
		return path, nil
	}
	if rest != "" && !os.IsPathSeparator(rest[0]) {
		return "", errors.New("~ stands only for this user's home directory; write the full path, or begin with ./")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("the path begins with ~, but %w", err)
	}
	return filepath.Join(home, rest), nil
}

// ReadFile returns the text in the file that [Path] makes of name, without byte order
// marks. A bundle has one for each file that it was joined from.
func ReadFile(name string) ([]byte, error) {
	path, err := Path(name)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("the file is UTF-16; save it as UTF-8")}
	}
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}

// ListenAddress returns the address for net.Listen that text stands for, or "" for
// "off". It also takes a URL, or a bare port, which is then on loopback.
func ListenAddress(text string) string {
	text = strings.ToLower(Clean(text))
	text = strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(text, "http://"), "https://"), "/")
	if _, err := strconv.Atoi(text); err == nil {
		return "127.0.0.1:" + text
	}
	if text == "off" {
		return ""
	}
	return text
}
