package view

import (
	"cmp"
	"math"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

// A glyph is one cell of a track. Where two meet, the greater weight stays, so
// that an attempt far shorter than a cell still shows.
type glyph struct {
	char   byte
	color  color
	weight int
}

var (
	glyphQueued   = glyph{'.', dim, 1}
	glyphOK       = glyph{'o', green, 3}
	glyphInFlight = glyph{'>', cyan, 4}
	glyphFailed   = glyph{'x', red, 5}
	glyphEnd      = glyph{'!', red, 6}
	glyphSwitch   = glyph{'*', yellow, 1}

	waitGlyphs = map[telemetry.WaitSource]glyph{
		telemetry.WaitCurve:   {'-', blue, 2},
		telemetry.WaitServer:  {'=', yellow, 2},
		telemetry.WaitBreaker: {'#', magenta, 2},
	}
	stateGlyphs = map[telemetry.State]glyph{
		telemetry.StateClosed:   {'_', green, 1},
		stateUnknown:            {'?', dim, 2},
		telemetry.StateOpen:     {'#', magenta, 3},
		telemetry.StateHalfOpen: {'/', yellow, 4},
	}
)

const trackLegend = "o ok  x failed  > in flight  ! ended in failure  . queued   waits: - curve  = server  # breaker"

// scale maps instants to cells.
type scale struct {
	from, to millis
	cells    int
}

func (s scale) cell(at millis) int {
	return min(max(int(float64((at-s.from)/(s.to-s.from))*float64(s.cells)), 0), s.cells-1)
}

// axis returns a ruler with round offsets from the scale's start.
func (s scale) axis() string {
	const cellsPerTick = 11
	step := roundStep((s.to - s.from) * cellsPerTick / millis(s.cells))
	var ruler string
	for offset := millis(0); offset < s.to-s.from; offset += step {
		tick := "|+" + strings.ReplaceAll(offset.String(), " ", "")
		if offset == 0 {
			tick = "|0"
		}
		if cell := s.cell(s.from + offset); cell >= len(ruler) && cell+len(tick) <= s.cells {
			ruler = pad(ruler, cell) + tick
		}
	}
	return ruler
}

func roundStep(least millis) millis {
	for _, step := range []millis{
		1, 2, 5, 10, 20, 50, 100, 200, 500, second, 2 * second, 5 * second, 10 * second, 20 * second, 30 * second,
		minute, 2 * minute, 5 * minute, 10 * minute, 20 * minute, 30 * minute,
	} {
		if step >= least {
			return step
		}
	}
	return millis(math.Ceil(float64(least/hour))) * hour
}

// A track is one line of the timeline.
type track struct {
	scale
	glyphs []glyph
	notes  []note
}

// A note is text to be written over a stretch of one glyph, if it fits.
type note struct {
	first, last int
	over        glyph
	texts       []string // longest first
}

func newTrack(s scale) *track { return &track{scale: s, glyphs: make([]glyph, s.cells)} }

// fill draws g between two instants. An end of zero means still going on.
func (t *track) fill(from, to millis, g glyph, texts ...string) {
	to = cmp.Or(to, t.to)
	if to < t.from {
		return
	}
	first, last := t.cell(from), t.cell(to)
	for i := first; i <= last; i++ {
		if g.weight > t.glyphs[i].weight {
			t.glyphs[i] = g
		}
	}
	if len(texts) > 0 {
		t.notes = append(t.notes, note{first, last, g, texts})
	}
}

func (t *track) drawAttempts(c *call) {
	for _, a := range c.Attempts {
		g := glyphOK
		if a.Failed {
			g = glyphFailed
		} else if a.End == 0 {
			g = glyphInFlight
		}
		t.fill(a.Start, a.End, g)
		if g, ok := waitGlyphs[a.WaitSource]; ok {
			length := strings.ReplaceAll(a.Wait.String(), " ", "")
			t.fill(a.End, a.WaitEnd, g, " "+length+" "+string(a.WaitSource)+" ", length)
		}
	}
	if c.Failed || c.Lost > 0 {
		t.fill(c.End, c.End, glyphEnd)
	}
}

func (t *track) drawCall(c *call) {
	t.fill(c.Start, c.End, glyphQueued)
	t.drawAttempts(c)
	if c.Outcome == telemetry.OutcomeRecovered && c.Lost == 0 {
		t.glyphs[t.cell(c.End)] = glyphOK // even in the same cell as the failure
	}
}

// drawBand draws a breaker's periods. It leaves out probes that are close
// together, or those of a long outage would cover the open periods.
func (t *track) drawBand(band []period) {
	const probeSpacing = 4 // cells
	nextProbe := 0
	for _, p := range band {
		if p.State == telemetry.StateHalfOpen {
			end := t.cell(cmp.Or(p.End, t.to))
			if end < nextProbe {
				continue
			}
			nextProbe = end + probeSpacing
		}
		t.fill(p.Start, p.End, stateGlyphs[p.State], " "+stateText(p.State)+" ")
	}
}

// write puts the note in the middle of the longest stretch of its glyph.
func (t *track) write(n note) {
	var start, length, run int
	for i := n.first; i <= n.last; i++ {
		if t.glyphs[i].weight == 0 {
			return // a concurrent call's note is here
		}
		if run++; t.glyphs[i] != n.over {
			run = 0
		}
		if run > length {
			start, length = i-run+1, run
		}
	}
	for _, text := range n.texts {
		if spare := length - len(text); spare >= 2 {
			for i := range len(text) {
				t.glyphs[start+spare/2+i] = glyph{text[i], n.over.color, 0}
			}
			return
		}
	}
}

func (t *track) render(p *printer) string {
	for _, n := range t.notes {
		t.write(n)
	}
	var line, run strings.Builder
	for i, g := range t.glyphs {
		run.WriteByte(cmp.Or(g.char, ' '))
		if i+1 == len(t.glyphs) || t.glyphs[i+1].color != g.color {
			line.WriteString(p.paint(g.color, run.String()))
			run.Reset()
		}
	}
	return line.String()
}
