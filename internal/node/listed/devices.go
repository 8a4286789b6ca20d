package listed

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
)

// GPUs holds GPUs by Slurm's indexes.
type GPUs map[int]gres.GPU

// Number finds those of a node's GPUs that gres.conf lists.
func Number(all []gres.GPU, listed []slurmconf.Record) GPUs {
	numbered := make(GPUs, len(listed))
	for index, record := range listed {
		if i := slices.IndexFunc(all, record.Names); i >= 0 {
			numbered[index] = all[i]
		}
	}
	return numbered
}

// Has reports whether all of the indexes name a GPU.
func (d GPUs) Has(indexes []int) bool {
	return !slices.ContainsFunc(indexes, func(index int) bool { return d[index].PCI == "" })
}
