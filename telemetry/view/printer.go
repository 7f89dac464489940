package view

import (
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"
)

const (
	defaultColumns = 100
	leastColumns   = 60
	mostColumns    = 160
)

// color is the parameter of an ANSI escape sequence.
type color string

const (
	plain   color = ""
	bold    color = "1"
	dim     color = "2"
	red     color = "31"
	green   color = "32"
	yellow  color = "33"
	blue    color = "34"
	magenta color = "35"
	cyan    color = "36"
)

// printer builds text for a particular destination.
type printer struct {
	out     strings.Builder
	columns int
	colored bool
}

func newPrinter(w io.Writer) *printer {
	p := &printer{columns: defaultColumns}
	file, ok := w.(syscall.Conn) // File.Fd could put the file into blocking mode
	if !ok {
		return p
	}
	if raw, err := file.SyscallConn(); err == nil {
		// If this fails the file is closed, which the write will report.
		_ = raw.Control(func(fd uintptr) {
			columns, colored := terminal(fd)
			if columns > 0 {
				p.columns = min(max(columns, leastColumns), mostColumns)
			}
			p.colored = colored && os.Getenv("NO_COLOR") == "" && normalize(os.Getenv("TERM")) != "dumb"
		})
	}
	return p
}

func (p *printer) paint(c color, text string) string {
	if !p.colored || c == plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (p *printer) line(parts ...string) {
	p.out.WriteString(strings.TrimRight(strings.Join(parts, ""), " "))
	p.out.WriteByte('\n')
}

// wrap prints text after a prefix that is indent columns wide, on at most two
// lines.
func (p *printer) wrap(prefix string, indent int, c color, text string) {
	first, rest := breakLine(text, p.columns-indent)
	p.line(prefix, p.paint(c, first))
	if rest != "" {
		p.line(strings.Repeat(" ", indent), p.paint(c, shorten(rest, p.columns-indent)))
	}
}

// paragraph prints all of text, on as many lines as that takes.
func (p *printer) paragraph(indent string, c color, text string) {
	for text != "" {
		var first string
		first, text = breakLine(text, p.columns-len(indent))
		p.line(indent, p.paint(c, first))
	}
}

// breakLine splits off as much of text as fits, at a space if one is near.
func breakLine(text string, columns int) (first, rest string) {
	runes := []rune(text)
	if len(runes) <= columns {
		return text, ""
	}
	first = string(runes[:columns])
	if space := strings.LastIndexByte(first, ' '); space > len(first)/2 {
		first = first[:space]
	}
	return first, strings.TrimSpace(text[len(first):])
}

// shorten cuts from the middle, because an error's cause comes last.
func shorten(text string, columns int) string {
	runes := []rune(text)
	if len(runes) <= columns {
		return text
	}
	head := (columns - 3) / 3
	return string(runes[:head]) + "..." + string(runes[len(runes)-(columns-3-head):])
}

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(0, columns-utf8.RuneCountInString(text)))
}
