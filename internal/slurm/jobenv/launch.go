package jobenv

import (
	"fmt"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

const stepDaemon = "slurmstepd"

// Launch returns a word that is the same for all the ranks that one launcher has started on this node, and for no others.
func (t Task) Launch(rank Rank) string {
	// In a container with process ids of its own no launcher is found, and the step has to do.
	launcher, _ := t.Processes.Ancestor(process.Self, func(p process.Info) bool {
		if rank.Launcher == Srun {
			return p.Name == stepDaemon
		}
		variables, err := t.Processes.Environment(p.PID)
		outer, _ := NoVariables.With(variables).Rank() // A script between the two has the rank's variables.
		return err == nil && outer.Launcher != rank.Launcher
	})
	return fmt.Sprintf("%d.%d-%d.%d", t.Number("SLURM_JOB_ID"), t.Number("SLURM_STEP_ID"), launcher.PID, launcher.Started)
}
