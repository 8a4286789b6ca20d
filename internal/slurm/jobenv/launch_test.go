package jobenv_test

import (
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestLaunch(t *testing.T) {
	const (
		task = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=2 "
		rank = task + "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2"
	)
	tree := sim.Build(t, sim.Fixtures["cpu-only"]())
	tree.Process(10, "slurmstepd", 1, "")
	tree.Process(11, "sh", 10, task)
	tree.Process(12, "mpirun", 11, task)
	tree.Process(13, "sh", 12, rank)
	for _, c := range []struct {
		parent    int
		env, want string
	}{{10, task, "7.2-10.1000"}, {11, task, "7.2-10.1000"}, {12, rank, "7.2-12.1200"}, {13, rank, "7.2-12.1200"}, {0, task, "7.2-0.0"}} {
		tree.Process(process.Self, "gresgen", c.parent, c.env)
		self := jobenv.Task{Env: jobenv.NoVariables.With(sim.Variables(c.env)), Processes: process.Table{Root: tree.Root}}
		own, _ := self.Rank()
		if got := self.Launch(own); got != c.want {
			t.Errorf("below process %d: %s, want %s", c.parent, got, c.want)
		}
	}
}
