package jobenv

import (
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestCgroup(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["cpu-only"]())
	task := Task{Env: NoVariables, Processes: process.Table{Root: tree.Root}}
	for cgroups, want := range map[string]string{
		"4:devices:/slurm/uid_1000/job_77/step_0/task_0":                         "job_77",
		"0::/system.slice/slurmstepd.scope/job_5/step_batch/user/task_0":         "job_5",
		"0::/system.slice/c1_slurmstepd.scope/sEKNKTV3WPV500/step_1/user/task_0": "sEKNKTV3WPV500",
		"0::/system.slice/slurmstepd.scope/system":                               "",
		"0::/system.slice/slurmd.service":                                        "",
	} {
		tree.Put("/proc/self/cgroup", cgroups)
		if got := Cgroup(task.Processes, process.Self); got != want || task.InJob() != (want != "") {
			t.Errorf("%s: %q, and in a job is %t", cgroups, got, task.InJob())
		}
	}
}
