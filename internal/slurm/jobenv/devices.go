package jobenv

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/slurmconf"
)

// Numbered holds GPUs by Slurm's indexes.
type Numbered map[int]gres.GPU

// Number finds those of a node's GPUs that gres.conf lists.
func Number(all []gres.GPU, listed []slurmconf.Record) Numbered {
	numbered := make(Numbered, len(listed))
	for index, record := range listed {
		if i := slices.IndexFunc(all, record.Names); i >= 0 {
			numbered[index] = all[i]
		}
	}
	return numbered
}

// Has reports whether all of the indexes name a GPU.
func (d Numbered) Has(indexes []int) bool {
	return !slices.ContainsFunc(indexes, func(index int) bool { return d[index].PCI == "" })
}

// ForPlanner returns some of the GPUs, which are those of n, as the planner takes them.
func (d Numbered) ForPlanner(n *gres.Node, indexes []int) []plan.GPU {
	columns := make([]int, len(indexes)) // their places in Links
	for i, index := range indexes {
		files := d[index].Files
		columns[i] = slices.IndexFunc(n.GPUs, func(g gres.GPU) bool { return slices.Equal(g.Files, files) })
	}
	gpus := make([]plan.GPU, len(indexes))
	for i, index := range indexes {
		g := d[index]
		gpus[i] = plan.GPU{Index: index, PCI: g.PCI, NUMA: g.NUMA}
		if g.Links == nil {
			continue
		}
		gpus[i].Links = make([]int, slices.Max(indexes)+1)
		for j, column := range columns {
			if column >= 0 {
				gpus[i].Links[indexes[j]] = max(g.Links[column], 0)
			}
		}
	}
	return gpus
}
