package patch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// build is what the nodes of one make have in common, whatever GPUs they have lost.
type build struct {
	model string
	cpus  int
}

// sighting is what a node's answer tells of its health.
type sighting struct {
	build
	// cards counts whole GPUs, and gpus what a job can get.
	cards, gpus int
	fault       string
}

// census counts the nodes of each build by their number of cards.
type census map[build][]int

// healthy returns the members that may be declared as they are, and notes the others. It learns the site's spelling from the former.
func (m *maker) healthy(members []*merge.Member) []*merge.Member {
	type situation struct {
		profile *merge.Profile
		gres    string
	}
	groups := merge.GroupBy(members, func(member *merge.Member) situation {
		return situation{member.Profile, gres.Resources(m.declared(member).Gres)}
	})
	sightings, all := make([]sighting, len(groups)), census{}
	known := make([]bool, len(groups))
	for i, group := range groups {
		n := m.site.Follow(group[0].Node(), m.declared(group[0]))
		sightings[i], known[i] = sight(n), isDeclaredModel(n)
		all.add(sightings[i], len(group))
		m.learnSpelling(n)
	}
	var healthy []*merge.Member
	for i, group := range groups {
		s := sightings[i]
		declared := gres.Total(m.declared(group[0]).Gres, "gpu")
		if !known[i] {
			declared = 0
		}
		if why := cmp.Or(s.fault, all.shortfall(s, declared)); why != "" {
			m.skip(merge.Names(group), why, "run `gresgen doctor` there and ask the node again; if it is meant to be so, edit its lines by hand")
		} else {
			healthy = append(healthy, group...)
		}
	}
	return healthy
}

func (m *maker) declared(member *merge.Member) *gres.Declared {
	return cmp.Or(m.site.Declared[member.Name], &gres.Declared{})
}

// isDeclaredModel is false for a declaration of other GPUs than the node has, whose count then says nothing.
func isDeclaredModel(n *gres.Node) bool {
	types := n.Declared.GPUTypes()
	return len(types) == 0 || len(n.GPUs) == 0 || slices.ContainsFunc(n.GPUs, func(g gres.GPU) bool { return slices.Contains(types, g.Type) })
}

func sight(n *gres.Node) sighting {
	s := sighting{cards: len(gres.Addresses(n.GPUs)), gpus: len(n.GPUs), fault: faultOf(n)}
	if len(n.GPUs) > 0 {
		s.build = build{n.GPUs[0].Model, n.CPU.Cores()}
	}
	return s
}

// faultOf says what the node itself reports as wrong, or is "".
func faultOf(n *gres.Node) string {
	// A display card without a driver is no fault, as long as Slurm wants nothing of it.
	spare := map[string]bool{}
	for _, g := range slices.Concat(n.Missing, n.LeftOut) {
		sameModel := slices.ContainsFunc(n.GPUs, func(other gres.GPU) bool { return other.DeviceID == g.DeviceID })
		driverless := g.Omitted == gres.OmitNoDriver || g.Omitted == gres.OmitOtherDriver
		switch {
		case g.Omitted == gres.OmitIntegrated, g.Omitted == gres.OmitExcluded, g.Omitted == gres.OmitOtherVendor:
		case driverless && !sameModel && len(n.GPUs) > 0 && len(n.GPUs) == gres.Total(n.Declared.Gres, "gpu"):
			spare[g.PCI] = true
		default:
			return fmt.Sprintf("the GPU %s is not usable (%s)", g.PCI, cmp.Or(g.Omitted, gres.OmitLost))
		}
	}
	// Older kernels have room for 63 of 64 partitions. That is a limit, unless the site has declared more.
	const mostPartitions = 63
	declared := gres.Total(n.Declared.Gres, "gpu")
	asExpected := len(n.GPUs) == declared || len(n.GPUs) == mostPartitions && declared < mostPartitions
	for _, f := range n.Findings {
		switch class := codes.Table[f.Code].Class; {
		case spare[f.Device]:
		case class == codes.Failure, class == codes.Unseen, f.Code == codes.Confined, f.Code == codes.PartitionsMissing && !asExpected:
			return f.Summary()
		}
	}
	return ""
}

func (c census) add(s sighting, nodes int) {
	counts := c[s.build]
	for len(counts) <= s.cards {
		counts = append(counts, 0)
	}
	counts[s.cards] += nodes
	c[s.build] = counts
}

// shortfall says why a node seems to have lost GPUs, which leave no trace once they are off the bus. It is "" if not.
// Fewer GPUs count as a design only on several nodes, and not where a few are missing from a larger number.
func (c census) shortfall(s sighting, declared int) string {
	counts := c[s.build]
	alike, usual := counts[s.cards], s.cards
	for cards := s.cards + 1; cards < len(counts); cards++ {
		if counts[cards] > 0 && (usual == s.cards || counts[cards] > counts[usual]) {
			usual = cards
		}
	}
	switch {
	case s.gpus == declared:
		return ""
	case s.gpus == 0:
	case usual > s.cards && usual%s.cards == 0 && (merge.IsKind(alike, counts[usual]) || s.gpus > declared && alike >= counts[usual]):
		return ""
	case usual > s.cards && s.gpus > declared && alike > counts[usual]:
		return "" // The nodes with more are the odd ones.
	case usual > s.cards && s.gpus > declared:
		return fmt.Sprintf("it has %s, where nodes like it have %d", wording.Count(s.cards, "GPU"), usual)
	case usual == s.cards && (s.gpus > declared || merge.IsKind(alike, alike) || alike > 1 && declared%s.gpus == 0):
		return ""
	}
	return fmt.Sprintf("it has %s, and Gres= declares %d", wording.Count(s.gpus, "GPU"), declared)
}
