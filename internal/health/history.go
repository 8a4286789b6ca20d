package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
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
	Returns      []time.Time `json:"returns,omitempty"`
	KeepsFailing bool        `json:"keeps_failing"`
}

// PastFault is a fault as it was first seen.
type PastFault struct {
	Time    time.Time `json:"time"`
	Code    string    `json:"code"`
	Message string    `json:"message"`
}

// These bound the state's size to about 300 KiB.
const maxHistories, maxPastFaults = 32, 32

// of returns the entry of the GPU at an address, and makes it if need be. A GPU that has replaced another gets its own.
func (h *History) of(pci string, p *signal.Pass) *GPUHistory {
	var id string
	for _, g := range slices.Concat(gres.At(p.Node.All(), pci), gres.At(p.Expected(), pci)) {
		if g.MIG == nil && (g.Partition == nil || g.Partition.Index == 0) {
			id = cmp.Or(id, g.UniqueID)
		}
	}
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

// returnsSince returns the GPU's returns after a time.
func (e GPUHistory) returnsSince(start time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(e.Returns), func(t time.Time) bool { return !t.After(start) })
}

// recordedFault identifies a fault, so that one that lasts is added to the history only once.
type recordedFault struct {
	signal.Fault
	// Message is set for a line of the kernel's log, of which a GPU can have several under one code.
	Message string `json:"message,omitempty"`
}

func asRecorded(f gres.Finding) recordedFault {
	r := recordedFault{Fault: signal.Fault{Code: f.Code, Device: f.Device}}
	if slices.Contains([]string{codes.Xid, codes.AMDGPUFatal, codes.KernelFatal}, f.Code) {
		r.Message = f.Message
	}
	return r
}

// recordFaults adds the new ones among a pass's confirmed faults to the history.
func (s *state) recordFaults(confirmed []gres.Finding, p *signal.Pass) {
	s.Recorded = slices.DeleteFunc(s.Recorded, func(r recordedFault) bool {
		stands := slices.ContainsFunc(p.Findings, func(f gres.Finding) bool { return f.Severity == gres.Error && asRecorded(f) == r })
		return !stands && p.Err == nil && p.WhyNotOver(r.Fault) == ""
	})
	for _, f := range confirmed {
		if r := asRecorded(f); p.NatureOf(r.Fault).Hardware && !slices.Contains(s.Recorded, r) {
			s.Recorded = append(s.Recorded, r)
			e := s.History.of(f.Device, p)
			past := PastFault{p.Time.UTC().Truncate(time.Second), f.Code, fmt.Sprintf("%.*s", maxMessage, f.Message)}
			e.Faults = append(e.Faults[max(len(e.Faults)-maxPastFaults+1, 0):], past)
		}
	}
}

// Text lists the faults for people, or is "".
func (h History) Text() string {
	var b strings.Builder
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
		b.WriteString(wording.Printable(title) + ":\n")
		for _, f := range e.Faults {
			fmt.Fprintf(&b, "  %s  %s\n", f.Time.Format(time.RFC3339), wording.Printable(f.Code+": "+f.Message))
		}
	}
	return b.String()
}
