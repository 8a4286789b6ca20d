package jobenv

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

// Self is this process.
var Self = Task{Env: os.LookupEnv}

// Up to Slurm 25.11 a job's cgroup is called job_ID. From 26.05 it has the job's SLUID as its name.
var cgroupPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:/(job_[0-9]+)|slurmstepd\.scope/([^/\n]+))/step_`)
})

// Cgroup returns the name of the job's cgroup that a process is in, or "". A process cannot change it.
func Cgroup(processes process.Table, pid int) string {
	cgroups := processes.Cgroups(pid)
	if !strings.Contains(cgroups, "/step_") {
		return ""
	}
	if match := cgroupPattern().FindStringSubmatch(cgroups); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// InJob reports whether the process belongs to a Slurm job. The cgroup shows that even after sudo has cleared the environment.
func (t Task) InJob() bool {
	isSet := func(name string) bool { return t.Get(name) != "" }
	return slices.ContainsFunc([]string{"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}, isSet) ||
		Cgroup(t.Processes, process.Self) != ""
}
