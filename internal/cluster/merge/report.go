package merge

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Report is the cluster's kinds of node, and the nodes that differ from their kind. Nodes are host lists.
type Report struct {
	Nodes    int       `json:"nodes"`
	Kinds    []Kind    `json:"kinds"`
	Outliers []Outlier `json:"outliers"`
	// Declared is what Slurm's files get wrong about the nodes.
	Declared []Finding `json:"declared"`
	// Health is nil if no node has sent its health.
	Health *Health `json:"health,omitempty"`
	// Silent are the declared nodes that did not answer, with and without declared GPUs.
	Silent       string         `json:"silent,omitempty"`
	SilentNoGPUs string         `json:"silent_without_gpus,omitempty"`
	Noise        int            `json:"noise_lines"`
	Skipped      []Skipped      `json:"skipped"`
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

// Report sorts the nodes into kinds.
func (c *Cluster) Report() Report {
	members := c.Members()
	r := Report{Nodes: len(members), Kinds: []Kind{}, Outliers: []Outlier{}, Declared: ownMistakes(members)}
	r.Findings = append([]gres.Finding{}, c.Problems...)
	for _, family := range GroupBy(members, func(m *Member) string { return m.models }) {
		for _, kind := range splitKinds(family) {
			r.addKind(kind)
		}
	}
	slices.SortStableFunc(r.Kinds, func(a, b Kind) int { return cmp.Compare(b.Count, a.Count) })
	withGPUs, without := c.Silent(c.Declared)
	r.Silent = slurmconf.Fold(slices.DeleteFunc(withGPUs, c.hasAnswered))
	r.SilentNoGPUs = slurmconf.Fold(slices.DeleteFunc(without, c.hasAnswered))
	r.Health = c.health()
	r.Noise, r.Skipped = c.Skipped()
	return r
}

// ownMistakes returns what the nodes themselves have found wrong with Slurm's files.
func ownMistakes(members []*Member) []Finding {
	var groups wording.Groups[gres.Finding, *Member]
	for _, m := range members {
		for _, f := range m.mistakes {
			groups.Add(f, m)
		}
	}
	list := []Finding{}
	for f, group := range groups.All() {
		list = append(list, Finding{Finding: f, Nodes: fold(group)})
	}
	return list
}
