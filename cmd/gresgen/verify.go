package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/job/verify"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Inside a job: confirm that each rank has the right GPUs and cores",
		Long: `Run this inside a job. It asks CUDA or HIP whether it will use the GPUs that Slurm gave the job,
and copies to each and back. Without either, it predicts the answer from the job's variables.
It also tells whether each rank runs on cores near its GPU.`,
		Example: `  srun --gpus=2 gresgen verify
  srun --gpus=2 --ntasks=2 gresgen exec -- gresgen verify`,
	}
	format := formatFlag(cmd, "json")
	gresConf := cmd.Flags().String("gres-conf", "", "the `FILE` that slurmd read (default: gres.conf beside slurm.conf, else the fragment)")
	addSettingFlags(cmd, "dir")
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		v := verify.Verifier{Inspector: s.InJob(), GresConf: *gresConf, Dir: s.RunDir, Runtime: s.JobRuntime(), Task: jobenv.Self}
		view, result, err := v.Run(ctx)
		if err != nil {
			a.logView(view)
			return withExitCode(err)
		}
		if format.value == "json" {
			return verdict(result.Findings, printJSON(a, struct {
				header
				verify.Result
			}{newHeader("verify", view.Node.Name), result}))
		}
		return verdict(result.Findings, a.print(result.Text(a.style(), view.Node.Name)))
	})
}
