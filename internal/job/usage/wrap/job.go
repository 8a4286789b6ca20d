package wrap

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// Describe returns the record of the job that a command runs in, without figures. Outside a job, it has no id.
func Describe(env jobenv.Env, node, program string) usage.Record {
	job := usage.Job{
		Cluster: env.Get("SLURM_CLUSTER_NAME"), Partition: env.Get("SLURM_JOB_PARTITION"),
		ID: env.Get("SLURM_JOB_ID"), Step: env.Get("SLURM_STEP_ID"), UID: os.Getuid(),
		User:    cmp.Or(env.Get("SLURM_JOB_USER"), env.Get("USER"), strconv.Itoa(os.Getuid())),
		Account: env.Get("SLURM_JOB_ACCOUNT"), Name: cmp.Or(env.Get("SLURM_JOB_NAME"), filepath.Base(program)),
		Nodes: max(env.Number("SLURM_JOB_NUM_NODES"), 0),
	}
	if nodes := env.Number("SLURM_STEP_NUM_NODES"); nodes > 0 {
		job.Nodes = nodes
	}
	if task := env.Get("SLURM_ARRAY_TASK_ID"); task != "" {
		job.Alias = env.Get("SLURM_ARRAY_JOB_ID") + "_" + task
	}
	return usage.Record{Node: node, Job: job}
}

// Covers returns what is to be said of the figures of a job's GPU. all is the node's GPUs, or nil if some may be hidden.
// A job cannot tell who else is on a physical GPU, so it counts the energy only of one that it has whole.
func Covers(env jobenv.Env, own, all []gres.GPU) func(gres.GPU) []usage.Caveat {
	return func(g gres.GPU) []usage.Caveat {
		isPart := g.MIG != nil || g.Mode() != "SPX"
		switch {
		case env.Number("SLURM_SHARDS_ON_NODE") > 0 || hasSlurmsMPS(env):
			return []usage.Caveat{usage.Shared, usage.NotOwnEnergy}
		case isPart && len(gres.At(own, g.PCI)) != len(gres.At(all, g.PCI)):
			return []usage.Caveat{usage.NotOwnEnergy}
		}
		return nil
	}
}

// hasSlurmsMPS reports whether Slurm has given the job a share of a GPU through MPS. Users set the same variable for an MPS of their
// own, but only a job with whole GPUs is told their number.
func hasSlurmsMPS(env jobenv.Env) bool {
	return env.Has("SLURM_JOB_ID") && env.Has("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") && env.Number("SLURM_GPUS_ON_NODE") < 1
}
