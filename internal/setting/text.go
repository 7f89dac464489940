package setting

import (
	"errors"
	"fmt"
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
// where a shell would not. Every variable, flag and option that is text goes through it.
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
