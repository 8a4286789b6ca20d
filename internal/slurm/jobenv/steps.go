package jobenv

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

// Step is a step of a job on this machine, as its slurmstepd shows it.
type Step struct {
	// Job is the job's id, and Name the step's: a number, batch, extern or interactive.
	Job, Name string
	// Started is in clock ticks since the boot.
	Started uint64
	// Tasks counts the processes that slurmstepd has started, and Stopped those of them that are stopped or frozen.
	Tasks, Stopped int
}

// Steps finds the steps among a machine's processes. A step's daemon is root's, and has a title such as "slurmstepd: [7.batch]".
func Steps(processes process.Table, all []process.Info) (steps []Step) {
	for _, p := range all {
		if p.Name != stepDaemon || !processes.IsRoots(p.PID) {
			continue
		}
		_, title, _ := strings.Cut(processes.CommandLine(p.PID), "[")
		job, name, isStep := strings.Cut(title, ".")
		if !isStep {
			continue
		}
		step := Step{Job: job, Name: name[:max(strings.IndexAny(name, " ]"), 0)], Started: p.Started}
		for _, task := range all {
			if task.Parent != p.PID {
				continue
			}
			step.Tasks++
			// Slurm freezes all tasks of a step together, so one that runs spares reading the others' groups.
			if task.Stopped || step.Stopped == step.Tasks-1 && processes.IsFrozen(task.PID) {
				step.Stopped++
			}
		}
		steps = append(steps, step)
	}
	return steps
}

// ScriptStart returns when slurmd started the prolog or epilog that this process is part of, in clock ticks since the boot.
// That is earlier than now if a site's own script has done other work first.
func (t Task) ScriptStart() (ticks uint64, known bool) {
	script, known := t.Processes.Ancestor(process.Self, func(p process.Info) bool {
		parent, found := t.Processes.Lookup(p.Parent)
		return found && p.Parent != 0 && slices.Contains([]string{"slurmd", stepDaemon}, parent.Name)
	})
	return script.Started, known && t.Has("SLURM_SCRIPT_CONTEXT")
}
