package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/wording"
)

// History has an entry for each GPU that has had a fault, the latest to fail last.
type History []GPUHistory

// GPUHistory is one GPU's faults, the oldest first.
type GPUHistory struct {
	// ID is the GPU's unique id, if it has one. PCI is "" for faults of the node as a whole.
	ID     string      `json:"id,omitempty"`
	PCI    string      `json:"pci"`
	Faults []PastFault `json:"faults"`
	// Returns are the times at which gresgen returned the node after a fault of this GPU, since the last `accept`.
	// They and KeepsFailing are set only in a report.
	Returns      []time.Time `json:"returns,omitempty"`
	KeepsFailing bool        `json:"keeps_failing"`
}

// PastFault is a fault as it was first seen. With the severity warning, it is a reset or an uncorrectable error that did not drain.
type PastFault struct {
	Time     time.Time     `json:"time"`
	Severity gres.Severity `json:"severity"`
	Code     string        `json:"code"`
	Message  string        `json:"message"`
	// Log is the line of the kernel's log, and Jobs are those that had the GPU.
	Log  string   `json:"log,omitempty"`
	Jobs []string `json:"jobs,omitempty"`
	detect.Identity
}

// Warnings have a limit of their own, so that a job which resets its GPU again and again pushes out no fault.
const maxHistories, maxPastFaults, maxPastWarnings, maxMessage = 32, 32, 16, 160

// of returns the entry of the GPU at an address, and makes it if need be. A GPU that has replaced another gets its own.
func (h *History) of(pci, id string, p *signal.Pass) *GPUHistory {
	hasID := func(g gres.GPU) bool { return g.UniqueID == id }
	for i, e := range slices.Backward(*h) {
		// Some virtual GPUs all have one id, so an id alone counts only if the GPU is no longer at its old address.
		moved := id != "" && e.ID == id && !slices.ContainsFunc(gres.At(p.Node.All(), e.PCI), hasID)
		if moved || e.PCI == pci && (id == "" || e.ID == "" || e.ID == id) {
			(*h)[i].ID, (*h)[i].PCI = cmp.Or(id, e.ID), pci
			return &(*h)[i]
		}
	}
	*h = append((*h)[max(len(*h)-maxHistories+1, 0):], GPUHistory{ID: id, PCI: pci, Faults: []PastFault{}})
	return &(*h)[len(*h)-1]
}

func (e *GPUHistory) add(f PastFault) {
	most, count := maxPastFaults, 0
	if f.Severity != gres.Error {
		most = maxPastWarnings
	}
	isLike := func(other PastFault) bool { return other.Severity == f.Severity }
	for _, other := range e.Faults {
		if isLike(other) {
			count++
		}
	}
	if oldest := slices.IndexFunc(e.Faults, isLike); count >= most {
		e.Faults = slices.Delete(e.Faults, oldest, oldest+1)
	}
	e.Faults = append(e.Faults, f)
}

func (h History) hasLine(line string) bool {
	return slices.ContainsFunc(h, func(e GPUHistory) bool {
		return slices.ContainsFunc(e.Faults, func(f PastFault) bool { return f.Log == line })
	})
}

// history returns the history with each GPU's returns. A stateless node knows of those, and of no fault.
func (s *state) history() History {
	h := slices.Clone(s.History)
	entry := func(g phase.GPU) *GPUHistory {
		for i, e := range slices.Backward(h) {
			if g.Is(phase.GPU{PCI: e.PCI, ID: e.ID}) {
				return &h[i]
			}
		}
		h = append(h, GPUHistory{ID: g.ID, PCI: g.PCI, Faults: []PastFault{}})
		return &h[len(h)-1]
	}
	for _, r := range s.Life.Returns {
		e := entry(r.GPU)
		e.Returns = append(e.Returns, r.Time)
	}
	for _, g := range s.Life.KeepFailing {
		entry(g).KeepsFailing = true
	}
	return h
}

// Text lists the faults for people, or is "".
func (h History) Text() string {
	var b strings.Builder
	line := func(text string) { b.WriteString(wording.Printable(text) + "\n") }
	for _, e := range h {
		if len(e.Faults) == 0 {
			continue
		}
		title := "Faults of " + cmp.Or(e.PCI, "the node as a whole")
		if e.ID != "" {
			title += " (id " + e.ID + ")"
		}
		if e.KeepsFailing {
			title += ", which keeps failing"
		}
		line(title + ":")
		var said detect.Identity
		for _, f := range e.Faults {
			if f.Identity != said && f.Identity != (detect.Identity{}) {
				said = f.Identity
				line("  " + describe(said))
			}
			line(fmt.Sprintf("  %s  %s: %s%s", f.Time.Format(time.RFC3339), f.Code, f.Message, labelled(", in job ", wording.List(f.Jobs))))
			if f.Log != "" {
				line("    " + f.Log)
			}
		}
	}
	return b.String()
}

func describe(i detect.Identity) string {
	return cmp.Or(i.Model, "an unknown model") + labelled(", serial number ", i.Serial) + labelled(", VBIOS ", i.VBIOS) +
		labelled(", driver ", i.Driver)
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + value
}
