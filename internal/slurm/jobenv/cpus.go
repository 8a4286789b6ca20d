package jobenv

import (
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/ranges"
)

// mpiDaemons are the processes that start MPI's ranks on a node.
var mpiDaemons = []string{
	"mpirun", "mpiexec", "mpirun.openmpi", "mpiexec.openmpi", "orterun", "orted", "prterun", "prte", "prted",
	"hydra_pmi_proxy", "pmi_proxy", "palsd",
}

// CPUs returns the CPUs of all the ranks on this node together. If the launcher has pinned this rank, that is more than its own.
// online is the node's CPUs.
func (t Task) CPUs(rank Rank, online []int) ([]int, error) {
	own, err := t.Processes.Affinity(process.Self)
	var all []int
	switch rank.Launcher {
	case Srun:
		all = t.stepCPUs(rank, own, online)
	case MPI:
		daemon, found := t.Processes.Ancestor(process.Self, func(p process.Info) bool { return slices.Contains(mpiDaemons, p.Name) })
		// With mpirun --cpu-set, the user has chosen fewer than the daemon has.
		if found && t.Get("OMPI_MCA_hwloc_base_cpu_set")+t.Get("OMPI_MCA_hwloc_base_cpu_list") == "" {
			all, _ = t.Processes.Affinity(daemon.PID) // If the daemon has ended, this is nil.
		}
	case Torchrun: // It pins nothing.
	}
	if len(all) == 0 {
		all = own
	}
	return ranges.Common(all, online), err
}

// stepCPUs returns nil unless it is Slurm that has pinned the task.
func (env Env) stepCPUs(rank Rank, own, online []int) []int {
	masks, kind := env.TaskCPUs(rank.Count), env.Get("SLURM_CPU_BIND_TYPE")
	if masks == nil && (kind == "" || kind == "none") {
		return nil
	}
	cpuset := process.Permitted(online)
	if masks != nil && !slices.Equal(ranges.Common(masks[rank.Index], cpuset), own) {
		return nil // Something else has pinned it since, and that choice is kept.
	}
	// Without ConstrainCores the cpuset is the whole node, so it is taken for the step's only if its size matches.
	if len(cpuset) <= env.Number("SLURM_CPUS_ON_NODE") {
		return cpuset
	}
	return ranges.Common(cpuset, slices.Sorted(slices.Values(slices.Concat(masks...))))
}
