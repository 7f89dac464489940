package view

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

type diskKind string

const (
	diskSetAside diskKind = "set_aside"
	diskStranded diskKind = "stranded"
	// These two tell what became of data that was set aside.
	diskSent    diskKind = "sent"
	diskDeleted diskKind = "deleted"
)

// onDisk is data in a spool that is not on its way to a backend.
type onDisk struct {
	Kind    diskKind `json:"kind"`
	Mark    string   `json:"mark,omitzero"`
	Items   int64    `json:"items"`
	Expires millis   `json:"expires_ms,omitzero"`
	Summary string   `json:"summary"`
	Note    string   `json:"note,omitzero"`
	Reasons []loss   `json:"reasons,omitzero"`
	// Command sends these items and no others, once it has what Needs says.
	Command string `json:"command,omitzero"`
	Needs   string `json:"needs,omitzero"`

	dir string // the signal's
	// foreign says that the exporter which found it is for another backend.
	foreign bool
}

func newOnDisk(from *telemetry.Status, w *wording, now millis) (all []onDisk) {
	add := func(d onDisk, dir, mark string) {
		d.dir, d.Mark, d.foreign = dir, clean(mark), mark != from.Target.Mark
		d.Command, d.Needs = sendCommand(dir, mark, d.Kind == diskSetAside, from.Target)
		all = append(all, d)
	}
	aside := from.SetAside
	if aside.Contents != nil {
		for _, data := range aside.Contents.ByMark {
			add(onDisk{
				Kind: diskSetAside, Items: data.Items, Summary: plural(data.Items, "rejected item") + " set aside",
				Reasons: newLosses(&telemetry.Losses{ByReason: data.Reasons}, w),
			}, filepath.Join(aside.Dir, from.Target.Signal), data.Mark)
		}
	}
	if stranded := from.Stranded; stranded != nil {
		why := cmp.Or(clean(stranded.Reason), "no running exporter may send them")
		for _, data := range stranded.ByMark {
			d := onDisk{Kind: diskStranded, Items: data.Items, Expires: instant(data.Expires), Summary: plural(data.Items, "item") + " stranded", Note: why}
			if d.Expires > now {
				d.Note += fmt.Sprintf("; the first expires in %v", d.Expires-now)
			}
			add(d, filepath.Join(stranded.Dir, stranded.Signal), data.Mark)
		}
		if len(stranded.ByMark) == 0 { // there is too much to describe
			all = append(all, onDisk{Kind: diskStranded, Summary: "More is stranded", Note: why, Command: "holdfast spool ls " + pathWord(stranded.Dir)})
		}
	}
	if sent := aside.Sent + aside.SentOfOthers; sent > 0 {
		all = append(all, onDisk{Kind: diskSent, Items: sent, Summary: plural(sent, "rejected item") + " sent again, and delivered"})
	}
	if aside.Deleted > 0 {
		all = append(all, onDisk{
			Kind: diskDeleted, Items: aside.Deleted, Summary: plural(aside.Deleted, "rejected item") + " deleted from the spool",
			Note: w.message("to make room (see WithRejectedBytes), or by hand"),
		})
	}
	return all
}

// listOnce leaves data that several exporters have found in a shared spool with one of
// them: the one that it is for, if there is one.
func listOnce(statuses []status) {
	type place struct {
		kind      diskKind
		dir, mark string
	}
	listed := make(map[place]bool)
	for _, foreign := range []bool{false, true} {
		for i := range statuses {
			statuses[i].OnDisk = slices.DeleteFunc(statuses[i].OnDisk, func(d onDisk) bool {
				if d.dir == "" || d.foreign != foreign {
					return false
				}
				p := place{d.Kind, d.dir, d.Mark}
				repeated := listed[p]
				listed[p] = true
				return repeated
			})
		}
	}
}

func (s *status) has(kind diskKind) bool {
	return slices.ContainsFunc(s.OnDisk, func(d onDisk) bool { return d.Kind == kind })
}

// setAside is the total of a spool's rejected data.
type setAside struct {
	Items int64  `json:"items"`
	Dir   string `json:"dir"`
	// Command is that of its first part.
	Command string `json:"command"`
	Summary string `json:"summary"`
}

func newSetAside(from telemetry.SetAside, parts []onDisk) *setAside {
	if len(parts) == 0 || parts[0].Kind != diskSetAside {
		return nil
	}
	return &setAside{Items: from.Items, Dir: clean(from.Dir), Command: parts[0].Command, Summary: plural(from.Items, "rejected item") + " set aside"}
}
