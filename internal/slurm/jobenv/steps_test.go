package jobenv_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestSteps(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["cpu-only"]())
	for i, title := range []string{"slurmstepd: [7.batch]", "slurmstepd: [12.0 stepmgr]", "slurmstepd: [13.1]",
		"/usr/sbin/slurmstepd\x00infinity"} {
		tree.Process(10+i, "slurmstepd", 1, "")
		tree.Put(fmt.Sprint("/proc/", 10+i, "/cmdline"), title)
		tree.Process(20+i, "app", 10+i, "")
	}
	tree.Replace("/proc/20/stat", ") S ", ") T ")
	tree.Put("/proc/21/cgroup", "0::/job_12/step_0/user/task_0")
	tree.Put("/sys/fs/cgroup/job_12/step_0/user/task_0/cgroup.events", "populated 1\nfrozen 1")
	tree.Put("/proc/22/cgroup", "3:memory:/job_13\n2:freezer:/job_13")
	tree.Put("/sys/fs/cgroup/freezer/job_13/freezer.state", "THAWED")
	want := []jobenv.Step{
		{Job: "7", Name: "batch", Started: 1000, Tasks: 1, Stopped: 1}, {Job: "12", Name: "0", Started: 1100, Tasks: 1, Stopped: 1},
		{Job: "13", Name: "1", Started: 1200, Tasks: 1},
	}
	if os.Geteuid() != 0 { // A user's process of that name does not count.
		want = nil
	}
	scanner := process.Scanner{Table: process.Table{Root: tree.Root}}
	got := jobenv.Steps(scanner.Table, scanner.Scan())
	slices.SortFunc(got, func(a, b jobenv.Step) int { return cmp.Compare(a.Started, b.Started) })
	if !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestUID(t *testing.T) {
	for text, want := range map[string]int{"0": 0, "4294967294": 1<<32 - 2, "4294967295": -1, "-1": -1, "": -1} {
		if got := jobenv.NoVariables.With(map[string]string{"SLURM_JOB_UID": text}).UID(); got != want {
			t.Errorf("%q: %d, want %d", text, got, want)
		}
	}
}
