package spoolcmd

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/holdfast/holdfast/internal/record"
)

// maxProblems keeps a spool with thousands of bad files from filling the screen.
const maxProblems = 20

// An output is standard error, with its notes, its problems and perhaps a progress
// bar below them. It is safe for concurrent use.
type output struct {
	w io.Writer

	mu       sync.Mutex
	problems int
	ended    bool
	bar      *progressbar.ProgressBar // nil unless one is shown
}

// showBar does nothing unless standard error is a terminal. The bar's errors are
// ignored throughout: they are the terminal's, and no reason to stop sending.
func (o *output) showBar(items int64) {
	if f, ok := o.w.(*os.File); ok && items > 0 && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		o.bar = progressbar.NewOptions64(items, progressbar.OptionSetWriter(f), progressbar.OptionSetWidth(25),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
}

func (o *output) advance(items int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bar != nil {
		_ = o.bar.Add(items)
	}
}

func (o *output) hideBar() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bar != nil {
		_ = o.bar.Clear()
		o.bar = nil
	}
}

// note prints one line, of text that need not be trusted.
func (o *output) note(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bar != nil {
		_ = o.bar.Clear() // it comes back when it next advances
	}
	fmt.Fprintln(o.w, record.Clean(text))
}

// problem notes something that makes the command fail once it has done the rest.
func (o *output) problem(err error) {
	o.mu.Lock()
	o.problems++
	n := o.problems
	o.mu.Unlock()
	if n <= maxProblems {
		o.note(err.Error())
	} else if n == maxProblems+1 {
		o.note("further problems are not shown")
	}
}

// fail is problem for one that ends some work, and so is always shown.
func (o *output) fail(text string) {
	o.mu.Lock()
	o.ended = true
	o.mu.Unlock()
	o.note(text)
}

func (o *output) failed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.problems > 0 || o.ended
}
