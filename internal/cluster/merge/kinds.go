package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// IsKind reports whether a variant is common enough, relative to the commonest one, to be intended rather than a fault.
func IsKind(count, commonest int) bool {
	const leastCount, leastShare = 4, 5
	return count >= leastCount && count*leastShare >= commonest
}

// splitKinds divides the nodes that have the same GPU models. Rare variants join the commonest one, as its outliers.
func splitKinds(family []*Member) [][]*Member {
	variants := byFrequency(family, func(m *Member) string { return m.cpus + m.gpus })
	kinds, commonest := variants[:1:1], len(variants[0])
	for _, variant := range variants[1:] {
		if IsKind(len(variant), commonest) {
			kinds = append(kinds, variant)
		} else {
			kinds[0] = append(kinds[0], variant...)
		}
	}
	return kinds
}

// byFrequency groups members, the commonest first. In a tie, the more complete hardware is the norm.
func byFrequency[Key comparable](members []*Member, key func(*Member) Key) [][]*Member {
	groups := GroupBy(members, key)
	slices.SortStableFunc(groups, func(a, b []*Member) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), slices.Compare(b[0].completeness[:], a[0].completeness[:]))
	})
	return groups
}

// trait is a property that all nodes of a kind should share. A value of "" is unknown, and never counts as a difference.
type trait struct {
	name  string
	value func(*Member) string
	// parts, if not nil, tells which of a node's ports or GPUs are the odd ones.
	parts func(*gres.Node) []part
}

// traits are compared one by one, as no single node need be typical in all.
var traits = []trait{
	{"GPUs", func(m *Member) string { return m.gpus }, nil},
	{"partition mode", func(m *Member) string { return m.modes }, nil},
	{"GPU memory", func(m *Member) string { return m.memory }, nil},
	{"processors", func(m *Member) string { return m.cpus }, nil},
	{"driver", func(m *Member) string { return m.drivers }, nil},
	{"library", func(m *Member) string { return m.libraries }, nil},
	{"network cards", func(m *Member) string { return m.cards }, nil},
	{"network ports", func(m *Member) string { return m.ports }, portsOf},
	{"PCIe width", func(m *Member) string { return m.lanes }, lanesOf},
	{"VBIOS", func(m *Member) string { return m.vbios }, vbiosOf},
}

// reference is a node that others are compared with.
type reference struct {
	*Member
	node *gres.Node
}

// commonest returns a node with the commonest known value of the trait.
func (t trait) commonest(members []*Member) reference {
	groups := byFrequency(members, t.value)
	m := groups[0][0]
	if t.value(m) == "" && len(groups) > 1 {
		m = groups[1][0]
	}
	return reference{m, m.Node()}
}

// difference says how m differs from the norm, or is "".
func (t trait) difference(m *Member, norm reference) string {
	value, usual := t.value(m), t.value(norm.Member)
	if value == usual || value == "" {
		return ""
	}
	if t.parts != nil {
		value = cmp.Or(wording.Printable(wording.List(oddParts(t.parts(m.Node()), t.parts(norm.node)))), value)
	}
	return fmt.Sprintf("%s: %s, where most have %s", t.name, value, usual)
}

func (r *Report) addKind(members []*Member) {
	norm := map[string]reference{}
	for _, t := range traits {
		norm[t.name] = t.commonest(members)
	}
	alike := slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return m.gpus != norm["GPUs"].gpus })
	typical := reference{Member: byFrequency(alike, func(m *Member) uint64 { return m.links })[0][0]}
	typical.node = typical.Node()
	memory := make([]int, len(members))
	shared := map[string]int{}
	for i, m := range members {
		memory[i] = m.MemoryMiB
		for _, warning := range m.warnings {
			shared[warning]++
		}
	}
	slices.Sort(memory)
	kind := Kind{Nodes: fold(members), Count: len(members), GPUs: typical.gpus, CPUs: norm["processors"].cpus,
		MemoryMiB: memory[len(memory)/2], Drivers: norm["driver"].drivers}
	for warning, count := range shared {
		if count == len(members) {
			kind.Warnings = append(kind.Warnings, warning)
		} else if 2*count > len(members) {
			kind.Warnings = append(kind.Warnings, fmt.Sprintf("%s (on %d of them)", warning, count))
		}
	}
	slices.Sort(kind.Warnings)
	r.Kinds = append(r.Kinds, kind)

	known := map[*Profile][]string{}
	differences := func(m *Member) string {
		list, ok := known[m.Profile]
		if !ok {
			for _, t := range traits {
				if d := t.difference(m, norm[t.name]); d != "" && (t.name != "GPU memory" || m.modes == typical.modes) {
					list = append(list, d)
				}
			}
			list = append(list, compareGPUs(m, typical)...)
			list = append(list,
				slices.DeleteFunc(slices.Clone(m.warnings), func(warning string) bool { return 2*shared[warning] > len(members) })...)
			known[m.Profile] = list
		}
		if max(m.MemoryMiB-kind.MemoryMiB, kind.MemoryMiB-m.MemoryMiB) > memorySlack(kind.MemoryMiB) {
			list = append(slices.Clip(list), fmt.Sprintf("memory: %d MiB, where most have %d MiB", m.MemoryMiB, kind.MemoryMiB))
		}
		return strings.Join(list, "\n")
	}
	slices.SortFunc(members, byName)
	for _, group := range GroupBy(members, differences) {
		if list := differences(group[0]); list != "" {
			r.Outliers = append(r.Outliers, Outlier{fold(group), kind.GPUs, strings.Split(list, "\n")})
		}
	}
}

// compareGPUs names the GPUs and links of a typical node that m lacks.
func compareGPUs(m *Member, typical reference) []string {
	if m.addresses == typical.addresses && m.links == typical.links {
		return nil
	}
	have, want := m.Node().GPUs, typical.node.GPUs
	var list []string
	if addresses := gres.Addresses(have); len(addresses) < len(gres.Addresses(want)) {
		missing := slices.DeleteFunc(gres.Addresses(want), func(pci string) bool { return slices.Contains(addresses, pci) })
		list = append(list, wording.Printable("missing: "+wording.List(missing)))
	}
	if m.gpus != typical.gpus {
		return list
	}
	var links []string
	for i, g := range have {
		for j := i + 1; j < len(g.Links) && want[i].Links != nil; j++ {
			if g.Links[j] != want[i].Links[j] {
				links = append(links, fmt.Sprintf("%s to %s has %d of %d", g.PCI, have[j].PCI, g.Links[j], want[i].Links[j]))
			}
		}
	}
	if links != nil {
		list = append(list, wording.Printable("links: "+wording.List(links)))
	}
	return list
}
