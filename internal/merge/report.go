package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Report is the cluster's kinds of node, and the nodes that differ from their kind. Nodes are host lists.
type Report struct {
	Nodes    int         `json:"nodes"`
	Kinds    []Kind      `json:"kinds"`
	Outliers []Outlier   `json:"outliers"`
	Declared []Objection `json:"declared"`
	// Silent are the declared nodes that did not answer, with and without declared GPUs.
	Silent       string         `json:"silent,omitempty"`
	SilentNoGPUs string         `json:"silent_without_gpus,omitempty"`
	Noise        int            `json:"noise_lines"`
	Findings     []gres.Finding `json:"findings"`
}

// Kind is a group of nodes, described by what most of them have.
type Kind struct {
	Nodes     string   `json:"nodes"`
	Count     int      `json:"count"`
	GPUs      string   `json:"gpus"`
	CPUs      string   `json:"cpus"`
	MemoryMiB int      `json:"memory_mib"`
	Drivers   string   `json:"drivers"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Outlier is nodes that differ from their kind in the same ways.
type Outlier struct {
	Nodes       string   `json:"nodes"`
	Kind        string   `json:"kind"`
	Differences []string `json:"differences"`
}

// Objection is something that slurm.conf gets wrong about some nodes.
type Objection struct {
	Nodes string `json:"nodes"`
	gres.Finding
}

// Report sorts the nodes into kinds.
func (c *Cluster) Report() Report {
	members := c.sorted()
	r := Report{Nodes: len(members), Kinds: []Kind{}, Outliers: []Outlier{}, Declared: objections(members), Noise: c.Noise, Findings: append([]gres.Finding{}, c.Problems...)}
	for _, family := range groupBy(members, func(m *member) string { return m.models }) {
		for _, kind := range splitKinds(family) {
			r.addKind(kind)
		}
	}
	slices.SortStableFunc(r.Kinds, func(a, b Kind) int { return cmp.Compare(b.Count, a.Count) })
	silent := map[bool][]string{}
	for name, d := range c.Declared {
		if c.members[name] == nil {
			hasGPUs := gres.Total(d.Gres, "gpu") > 0
			silent[hasGPUs] = append(silent[hasGPUs], name)
		}
	}
	r.Silent, r.SilentNoGPUs = slurmconf.Fold(silent[true]), slurmconf.Fold(silent[false])
	return r
}

// splitKinds divides the nodes that have the same GPU models. A variant is a kind if it is
// too common to be an accident; the rest are outliers of the commonest.
func splitKinds(family []*member) [][]*member {
	const leastCount, leastShare = 4, 5
	variants := byFrequency(family, func(m *member) string { return m.cpus + m.gpus })
	kinds, commonest := variants[:1:1], len(variants[0])
	for _, variant := range variants[1:] {
		if len(variant) >= leastCount && len(variant)*leastShare >= commonest {
			kinds = append(kinds, variant)
		} else {
			kinds[0] = append(kinds[0], variant...)
		}
	}
	return kinds
}

// byFrequency groups members, the commonest first. In a tie, the sounder hardware is the norm.
func byFrequency(members []*member, key func(*member) string) [][]*member {
	soundness := func(m *member) []int {
		links := 0
		for _, g := range m.node.GPUs {
			for _, count := range g.Links {
				links += count
			}
		}
		return []int{len(gres.Addresses(m.node.GPUs)), -len(m.warnings), links}
	}
	groups := groupBy(members, key)
	slices.SortStableFunc(groups, func(a, b []*member) int {
		if len(a) != len(b) {
			return cmp.Compare(len(b), len(a))
		}
		return slices.Compare(soundness(b[0]), soundness(a[0]))
	})
	return groups
}

// traits are compared one by one, as no single node need be typical in all.
var traits = []struct {
	name  string
	value func(*member) string
}{
	{"GPUs", func(m *member) string { return m.gpus }},
	{"partition mode", func(m *member) string { return m.modes }},
	{"GPU memory", func(m *member) string { return m.memory }},
	{"processors", func(m *member) string { return m.cpus }},
	{"driver", func(m *member) string { return m.drivers }},
	{"library", func(m *member) string { return m.libraries }},
}

func (r *Report) addKind(members []*member) {
	norm := map[string]*member{}
	for _, t := range traits {
		norm[t.name] = byFrequency(members, t.value)[0][0]
	}
	alike := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.gpus != norm["GPUs"].gpus })
	typical := byFrequency(alike, func(m *member) string { return m.links })[0][0]
	memory := make([]int, len(members))
	shared := map[string]int{}
	for i, m := range members {
		memory[i] = m.memoryMiB
		for _, warning := range m.warnings {
			shared[warning]++
		}
	}
	slices.Sort(memory)
	kind := Kind{Nodes: fold(members), Count: len(members), GPUs: typical.gpus, CPUs: norm["processors"].cpus, MemoryMiB: memory[len(memory)/2], Drivers: norm["driver"].drivers}
	for warning, count := range shared {
		if count == len(members) {
			kind.Warnings = append(kind.Warnings, warning)
		} else if 2*count > len(members) {
			kind.Warnings = append(kind.Warnings, fmt.Sprintf("%s (on %d of them)", warning, count))
		}
	}
	slices.Sort(kind.Warnings)
	r.Kinds = append(r.Kinds, kind)

	known := map[*profile][]string{}
	differences := func(m *member) string {
		list, ok := known[m.profile]
		if !ok {
			for _, t := range traits {
				if most := t.value(norm[t.name]); t.value(m) != most && (t.name != "GPU memory" || m.modes == typical.modes) {
					list = append(list, fmt.Sprintf("%s: %s, where most have %s", t.name, t.value(m), most))
				}
			}
			list = append(list, compareGPUs(m, typical)...)
			list = append(list, slices.DeleteFunc(slices.Clone(m.warnings), func(warning string) bool { return 2*shared[warning] > len(members) })...)
			known[m.profile] = list
		}
		if max(m.memoryMiB-kind.MemoryMiB, kind.MemoryMiB-m.memoryMiB) > memorySlack(kind.MemoryMiB) {
			list = append(slices.Clip(list), fmt.Sprintf("memory: %d MiB, where most have %d", m.memoryMiB, kind.MemoryMiB))
		}
		return strings.Join(list, "\n")
	}
	slices.SortFunc(members, byName)
	for _, group := range groupBy(members, differences) {
		if list := differences(group[0]); list != "" {
			r.Outliers = append(r.Outliers, Outlier{fold(group), kind.GPUs, strings.Split(list, "\n")})
		}
	}
}

// compareGPUs names the GPUs and links of a typical node that m lacks.
func compareGPUs(m, typical *member) []string {
	have, want := m.node.GPUs, typical.node.GPUs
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

func objections(members []*member) []Objection {
	list := []Objection{}
	nodes := map[gres.Finding][]*member{}
	for _, m := range members {
		for _, f := range m.objections {
			nodes[f] = append(nodes[f], m)
			if len(nodes[f]) == 1 {
				list = append(list, Objection{Finding: f})
			}
		}
	}
	for i, o := range list {
		list[i].Nodes = fold(nodes[o.Finding])
	}
	return list
}
