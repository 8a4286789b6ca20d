package bind

import (
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestHeld(t *testing.T) {
	for _, c := range []struct{ fixture, env, allowed, want string }{
		{"mi210", "", "", "128 129 130 131 of 4"},
		{"mi210", "ROCR_VISIBLE_DEVICES=2", "", "130 of 4"},
		{"mi210", "SLURM_JOB_ID=1 SLURM_STEP_GPUS=1,3 ROCR_VISIBLE_DEVICES=3", "", "129 131 of 4"},
		{"mi210", "SLURM_JOB_ID=1 SLURM_JOB_GPUS=0,1 ROCR_VISIBLE_DEVICES=", "", "128 129 of 4"},
		{"mi210", "SLURM_JOB_ID=1 SLURM_STEP_GPUS=2 ROCR_VISIBLE_DEVICES=0", "/dev/dri/renderD130", "130 of 0"},
		{"mi210", "SLURM_JOB_ID=1", "", "no GPU"},
		{"cpu-only", "", "", "this machine has no GPU"},
	} {
		n := build(t, sim.Fixtures[c.fixture]())
		b := n.binder(sim.Variables(c.env))
		if c.allowed != "" {
			b.Machine = n.Confined(c.allowed)
		}
		held, err := b.Held(t.Context())
		got := ""
		for _, g := range held.GPUs {
			got += g.Files[0][len("/dev/dri/renderD"):] + " "
		}
		expect(t, c.fixture+" "+c.env, fmt.Sprint("<", got, "of ", len(held.All), " ", err), c.want)
	}
}
