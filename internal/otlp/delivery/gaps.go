package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/gap"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// gaps keeps the losses that the backend has not been told of, and the spool's copy of
// them. It is used under the lock.
type gaps struct {
	gap.Tally
	off     bool
	files   *store.Files
	reports *observe.Reports
}

func (g *gaps) add(loss ledger.Total) {
	if !g.off {
		g.Add(loss, time.Now())
		g.save()
	}
}

// seeResource notes the resource of a new request of the program's.
func (g *gaps) seeResource(request []byte) {
	if !g.off {
		g.SeeResource(encode.FirstResource(request))
	}
}

func (g *gaps) wantsResource() bool { return !g.off && g.LacksResource() }

func (g *gaps) restore(notes []store.Note, now time.Time) {
	if g.off {
		return
	}
	for _, note := range notes {
		if err := g.Restore(note.Content, now); err != nil {
			g.reports.Warn("gaps", err)
		}
	}
	g.save(notes...)
}

func (g *gaps) save(merged ...store.Note) {
	if g.files.HasSpool() {
		g.files.SetNote(g.Untold().Note, merged...)
	}
}
