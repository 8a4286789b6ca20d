package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/realmemory"
)

// plan is the change for some healthy nodes that are alike.
type plan struct {
	// handOver takes the nodes out of the site's GPU lines, so that the hook's apply.
	handOver bool
	// gpus, if not "", is the new GPU items of Gres=. The node's features then replace those that no longer hold.
	gpus     string
	features []string
	// geometry, if not zero, is the new processors.
	geometry gres.Geometry
	// undeclared, if not nil, is the line that the nodes lack.
	undeclared *gres.Slurm
	// gresNames must all be in GresTypes.
	gresNames []string
}

// planAll judges today's files for every node, and makes a plan for the healthy ones.
func (m *maker) planAll(ctx context.Context) error {
	healthy := m.healthy()
	err := m.site.Judge(ctx, m.members, func(v fleet.Verdict) {
		today := offerOf(m.site, v)
		var p *plan
		if healthy[v.Members[0]] {
			p = m.plan(v, today)
		}
		for _, member := range v.Members {
			m.offers[member] = today
			if p != nil {
				m.plans[member.Name] = p
			}
		}
	})
	m.planMemory()
	return err
}

// plan returns nil for nodes that are to stay as they are.
func (m *maker) plan(v fleet.Verdict, today *offer) *plan {
	names, n := merge.Names(v.Members), v.Node
	switch {
	case fleet.Has(v.Findings, codes.NodeTwice):
		m.notes.skip(names, "several lines declare it", "keep one line")
		return nil
	case fleet.IsUndeclared(v) && len(n.GPUs) == 0:
		return nil
	case fleet.IsUndeclared(v) && gres.HasError(m.site.Config.Problems()):
		m.notes.skip(names, "its line may be among those that cannot be read", "correct slurm.conf first")
		return nil
	}
	p := &plan{handOver: len(n.GPUs) > 0}
	declared := *n.Declared
	declared.AutoDetect = ""
	if fleet.Has(v.Findings, codes.Geometry) {
		p.geometry = rightGeometry(n)
		declared.Geometry = p.geometry
	}
	for _, r := range declared.Gres {
		p.gresNames = append(p.gresNames, r.Name)
	}
	if !p.handOver {
		return p
	}
	p.gresNames = append(p.gresNames, "gpu")
	switch planned, gpus := m.rightGPUs(v, today, &declared); {
	case fleet.IsUndeclared(v):
		settings := planned.Slurm
		p.undeclared = &settings
	case declared.Listed && gpus != nil:
		p.gpus, p.features = gres.Resources(gpus), planned.Slurm.Features
	}
	return p
}

// rightGeometry keeps a site's choice to count cores as CPUs.
func rightGeometry(n *gres.Node) gres.Geometry {
	g, old := n.Slurm.Geometry, n.Declared.Geometry
	g.ThreadsPerCore, g.CPUs = n.CPU.ThreadsPerCore, n.CPU.CPUs
	if old.ThreadsPerCore > 1 && old.CPUs == old.Cores() {
		g.CPUs = g.Cores()
	}
	return g
}

// planMemory lowers each RealMemory that is too high.
// Nodes of one line with about the same memory get the same value, so that the line need not be split.
func (m *maker) planMemory() {
	members := slices.DeleteFunc(slices.Clone(m.members), func(member *merge.Member) bool {
		return m.plans[member.Name] == nil || m.site.Declared[member.Name] == nil || member.RealMemory <= 0
	})
	isShort := func(member *merge.Member) bool { return m.site.Memory(member) != realmemory.Accepted }
	for _, asDeclared := range merge.GroupBy(members, func(member *merge.Member) int { return m.declared(member).RealMemory }) {
		sizes := merge.ByMemory(asDeclared)
		largest := sizes[len(sizes)-1]
		for i, alike := range sizes {
			for _, line := range merge.GroupBy(alike, func(member *merge.Member) gres.Position { return m.declared(member).Position }) {
				if !slices.ContainsFunc(line, isShort) {
					continue
				}
				for _, member := range line {
					m.memory[member.Name] = alike[0].RealMemory
				}
				if i < len(sizes)-1 && !merge.IsKind(len(alike), len(largest)) {
					m.notes.review(merge.Names(line),
						fmt.Sprintf("the patch lowers RealMemory to %d MiB, though other nodes with the same RealMemory have %d MiB",
							alike[0].RealMemory, largest[0].MemoryMiB),
						"if memory has failed, repair the node and ask it again")
				}
			}
		}
	}
}
