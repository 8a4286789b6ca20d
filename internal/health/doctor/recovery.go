package doctor

import (
	"context"
	"os/exec"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// checkRecovery tells whether the settings reboot and return_test can work.
func (d Doctor) checkRecovery(ctx context.Context, step *Step) {
	rules := d.Health.Rules
	if err := runnable(rules.ReturnTest); rules.ReturnTest != "" && err != nil {
		step.report(gres.Error, codes.Recovery, "return_test cannot run, so no drained node will return: "+err.Error(),
			"make it executable, or correct its path")
	}
	if !rules.Reboot {
		return
	}
	if config, err := d.Control.Config(ctx); err == nil { // The step for Slurm reports a controller that does not answer.
		checkRebootProgram(config, step)
	}
}

func checkRebootProgram(config scontrol.Config, step *Step) {
	program, _, _ := strings.Cut(strings.TrimPrefix(config.RebootProgram, "(null)"), " ")
	runsHere := !strings.Contains(strings.ToLower(config.SlurmctldParameters), "reboot_from_controller")
	switch err := runnable(program); {
	case program == "":
		step.report(gres.Error, codes.Recovery, "reboot = yes, but Slurm has no RebootProgram",
			"add RebootProgram=/sbin/reboot to slurm.conf, and run `scontrol reconfigure`")
	case runsHere && err != nil:
		step.report(gres.Error, codes.Recovery, "Slurm's RebootProgram cannot run on this node: "+err.Error(), "correct it in slurm.conf")
	}
}

func runnable(path string) error {
	_, err := exec.LookPath(path)
	return err
}
