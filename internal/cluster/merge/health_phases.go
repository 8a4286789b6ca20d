package merge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Status is a node's phase, as its `gresgen health` tells it.
type Status struct {
	Phase       string    `json:"phase"`
	Since       time.Time `json:"since,omitzero"`
	Why         string    `json:"why"`
	Next        string    `json:"next"`
	NeedsPerson bool      `json:"needs_person"`
}

func (s Status) isOut() bool { return s.Phase != "" && s.Phase != "in-service" }

// NodesInPhase is some nodes with one status. Since is the earliest of theirs.
type NodesInPhase struct {
	Nodes string `json:"nodes"`
	Count int    `json:"count"`
	Status
}

func foldPhases(nodes []*health) []NodesInPhase {
	var groups wording.Groups[Status, *health]
	for _, h := range nodes {
		if general := h.Status; h.isOut() || h.Why != "" {
			general.Since, general.Next = time.Time{}, strings.ReplaceAll(h.Next, "nodename="+h.Node+" ", "nodename=NODES ")
			groups.Add(general, h)
		}
	}
	all := []NodesInPhase{}
	for status, members := range groups.All() {
		var names []string
		for _, h := range members {
			names = append(names, h.Node)
		}
		folded := slurmconf.Fold(names)
		status.Since = slices.MinFunc(members, func(a, b *health) int { return a.Since.Compare(b.Since) }).Since
		status.Next = strings.ReplaceAll(status.Next, "nodename=NODES ", "nodename="+folded+" ")
		all = append(all, NodesInPhase{folded, len(names), status})
	}
	urgency := func(g NodesInPhase) int {
		return slices.Index([]bool{g.NeedsPerson && g.Phase == "barred", g.NeedsPerson && !g.isOut(), g.NeedsPerson, true}, true)
	}
	slices.SortStableFunc(all, func(a, b NodesInPhase) int {
		return cmp.Or(cmp.Compare(urgency(a), urgency(b)), a.Since.Compare(b.Since))
	})
	return all
}

// RecentFault is a fault from a node's history.
type RecentFault struct {
	Node string `json:"node"`
	PCI  string `json:"pci"`
	PastFault
	// Phase is the one that the node is in now.
	Phase string `json:"phase,omitempty"`
}

const recentDays = 7

// recentFaults returns a node's faults of the last days, and the latest of each kind of warning.
func recentFaults(h *health) (recent []RecentFault) {
	start := cmp.Or(h.Time, time.Now()).AddDate(0, 0, -recentDays)
	for _, g := range h.History {
		for i, f := range g.Faults {
			isRepeated := f.isWarning() && slices.ContainsFunc(g.Faults[i+1:], func(later PastFault) bool { return later.Code == f.Code })
			if f.Time.After(start) && !isRepeated {
				recent = append(recent, RecentFault{h.Node, g.PCI, f, h.Phase})
			}
		}
	}
	return recent
}

// allRecent has the faults before the warnings, and each of those the latest first.
func allRecent(nodes []*health) []RecentFault {
	var faults, warnings []RecentFault
	for _, h := range nodes {
		for _, f := range h.recent {
			if f.isWarning() {
				warnings = append(warnings, f)
			} else {
				faults = append(faults, f)
			}
		}
	}
	latestFirst := func(a, b RecentFault) int { return b.Time.Compare(a.Time) }
	slices.SortStableFunc(faults, latestFirst)
	slices.SortStableFunc(warnings, latestFirst)
	return append(append([]RecentFault{}, faults...), warnings...)
}
