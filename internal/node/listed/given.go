package listed

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// Usable returns the indexes of the GPUs that this process can use.
func (d GPUs) Usable() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d)), func(index int) bool { return d[index].RuntimeIndex < 0 })
}

// OfTask returns Slurm's indexes of the GPUs that it has given to this process. all is every GPU of the node.
//
// Where Slurm confines each task to n of the step's GPUs, SLURM_STEP_GPUS names the step's first n for every task.
// The task's GPUs are then those whose device files it can open.
func (d GPUs) OfTask(env jobenv.Env, all []gres.GPU) ([]int, error) {
	named, err := env.Given()
	if err != nil {
		return nil, fmt.Errorf("SLURM_STEP_GPUS or SLURM_JOB_GPUS: %w", err)
	}
	open, inStep := d.Usable(), env.Number("SLURM_GPUS_ON_NODE")
	confined := slices.ContainsFunc(all, func(g gres.GPU) bool { return g.Omitted == gres.OmitConfined })
	divided := inStep > len(open) || env.GPUBinding().Kind != ""
	switch {
	case confined && divided && len(open) == len(named):
		return open, nil
	case !env.Has("SLURM_STEP_GPUS") && inStep == len(open) && (confined || len(open) == len(d)):
		return open, nil // Slurm 22.05 sets no list with --gpu-bind=none.
	}
	return named, nil
}
