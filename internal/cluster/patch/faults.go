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

// build identifies a node model by the properties that do not change when it loses GPUs.
type build struct {
	model string
	cpus  int
}

// inventory is what a node's answer shows of its GPUs.
type inventory struct {
	build
	// cards counts whole GPUs, and gpus what a job can get.
	cards, gpus int
	fault       string
}

// census counts the nodes of each build by their number of cards.
type census map[build][]int

// healthy returns the members whose hardware may be declared as it is, and notes the others. It also learns the site's spelling.
func (m *maker) healthy() map[*merge.Member]bool {
	type situation struct {
		profile *merge.Profile
		gres    string
	}
	groups := merge.GroupBy(m.members, func(member *merge.Member) situation {
		return situation{member.Profile, gres.Resources(m.declared(member).Gres)}
	})
	inventories, all := make([]inventory, len(groups)), census{}
	known := make([]bool, len(groups))
	for i, group := range groups {
		n := m.site.Follow(group[0].Node(), m.declared(group[0]))
		inventories[i], known[i] = inventoryOf(n), isDeclaredModel(n)
		all.add(inventories[i], len(group))
		m.learnSpelling(n)
	}
	healthy := map[*merge.Member]bool{}
	for i, group := range groups {
		s := inventories[i]
		declared := gres.Total(m.declared(group[0]).Gres, "gpu")
		if !known[i] {
			declared = 0
		}
		if why := cmp.Or(s.fault, all.shortfall(s, declared)); why != "" {
			m.notes.skip(merge.Names(group), why,
				"run `gresgen doctor` there and ask the node again; if its hardware is as intended, edit its lines by hand")
			continue
		}
		for _, member := range group {
			healthy[member] = true
		}
	}
	return healthy
}

func (m *maker) declared(member *merge.Member) *gres.Declared {
	return cmp.Or(m.site.Declared[member.Name], &gres.Declared{})
}

// isDeclaredModel is false if Gres= declares other GPUs than the node has. Its count is then no evidence of a lost GPU.
func isDeclaredModel(n *gres.Node) bool {
	types := n.Declared.GPUTypes()
	return len(types) == 0 || len(n.GPUs) == 0 ||
		slices.ContainsFunc(n.GPUs, func(g gres.GPU) bool { return slices.Contains(types, g.Type) })
}

func inventoryOf(n *gres.Node) inventory {
	s := inventory{cards: len(gres.Addresses(n.GPUs)), gpus: len(n.GPUs), fault: faultOf(n)}
	if len(n.GPUs) > 0 {
		s.build = build{n.GPUs[0].Model, n.CPU.Cores()}
	}
	return s
}

// faultOf says what the node itself reports as wrong, or is "".
func faultOf(n *gres.Node) string {
	// A display card without a driver is not a fault, as long as Gres= does not count it.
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

func (c census) add(s inventory, nodes int) {
	counts := c[s.build]
	for len(counts) <= s.cards {
		counts = append(counts, 0)
	}
	counts[s.cards] += nodes
	c[s.build] = counts
}

// shortfall says why a node seems to have lost GPUs, which leave no trace once they are off the bus. It is "" if not.
// A lower count is taken for the node's design only if several nodes have it, and it is a half, a third or so of the fuller ones'.
func (c census) shortfall(s inventory, declared int) string {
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
		return "" // The nodes with more GPUs are the exception.
	case usual > s.cards && s.gpus > declared:
		return fmt.Sprintf("it has %s, but similar nodes have %d", wording.Count(s.cards, "GPU"), usual)
	case usual == s.cards && (s.gpus > declared || merge.IsKind(alike, alike) || alike > 1 && declared%s.gpus == 0):
		return ""
	}
	return fmt.Sprintf("it has %s, and Gres= declares %d", wording.Count(s.gpus, "GPU"), declared)
}
