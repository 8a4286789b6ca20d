package patch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// inventory is what the answer of some equal nodes shows of their GPUs.
type inventory struct {
	members []*merge.Member
	// build names the node's model by what does not change when it loses GPUs.
	build string
	// cards counts whole GPUs, and gpus what a job can get. declared is the number in Gres=, if that is about these GPUs.
	cards, gpus, declared int
	fault                 string
}

// survey returns the members whose hardware may be declared as it is, and notes the others.
// It also returns the site's name for each of gresgen's GPU types, for the nodes whose own line lacks one.
func survey(today *version, members []*merge.Member, notes *notes) (healthy []*merge.Member, spelling map[string]string) {
	type sameAs struct {
		profile *merge.Profile
		gres    string
	}
	groups := merge.GroupBy(members, func(m *merge.Member) sameAs { return sameAs{m.Profile, gres.Resources(today.declared(m.Name).Gres)} })
	var inventories []inventory
	nodesByCards := map[string][]int{} // for each build
	spelling = map[string]string{}
	_ = merge.EachGroup(groups, func(group []*merge.Member) (fleet.Verdict, error) { // It cannot fail.
		return fleet.Verdict{Members: group, Node: today.Follow(group[0].Node(), today.declared(group[0].Name))}, nil
	}, func(v fleet.Verdict) {
		s := inventoryOf(v.Node, v.Members)
		counts := nodesByCards[s.build]
		for len(counts) <= s.cards {
			counts = append(counts, 0)
		}
		counts[s.cards] += len(v.Members)
		inventories, nodesByCards[s.build] = append(inventories, s), counts
		for _, g := range v.Node.GPUs {
			if spelling[g.DefaultType()] == "" && slices.Contains(v.Node.Declared.GPUTypes(), g.Type) && !g.SoldAsWhole() {
				spelling[g.DefaultType()] = g.Type
			}
		}
	})
	isHealthy := map[*merge.Member]bool{}
	for _, s := range inventories {
		why := cmp.Or(s.fault, s.shortfall(nodesByCards[s.build]))
		if why != "" {
			notes.skip(merge.Names(s.members), why,
				"run `gresgen doctor` there and ask the node again; if its hardware is as intended, edit its lines by hand")
		}
		for _, m := range s.members {
			isHealthy[m] = why == ""
		}
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *merge.Member) bool { return !isHealthy[m] }), spelling
}

func inventoryOf(n *gres.Node, members []*merge.Member) inventory {
	s := inventory{members: members, cards: len(gres.Addresses(n.GPUs)), gpus: len(n.GPUs), fault: faultOf(n)}
	if len(n.GPUs) > 0 {
		s.build = fmt.Sprint(n.GPUs[0].Model, " ", n.CPU.Cores())
	}
	// If Gres= declares other GPUs than the node has, its count is no evidence of a lost GPU.
	types := n.Declared.GPUTypes()
	if len(types) == 0 || len(n.GPUs) == 0 || slices.ContainsFunc(n.GPUs, func(g gres.GPU) bool { return slices.Contains(types, g.Type) }) {
		s.declared = gres.Total(n.Declared.Gres, "gpu")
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

// shortfall says why a node seems to have lost GPUs, which leave no trace once they are off the bus. It is "" if not.
// A lower count is taken for the node's design only if several nodes have it, and it is a half, a third or so of the fuller ones'.
// counts has the number of nodes of the same build for each number of cards.
func (s inventory) shortfall(counts []int) string {
	alike, usual, declared := counts[s.cards], s.cards, s.declared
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
