package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/agent"
	"github.com/gresgen/gresgen/internal/health/phase"
)

func (a *app) epilogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "epilog",
		Short: "After each job: look for what it left on its GPUs, and for faults",
		Long: `Look at the GPUs in SLURM_JOB_GPUS, and wait for epilog_wait if the job still has something
on them. With drain = yes, also check the node, and drain it before the next job starts. It kills
nothing. Slurm drains a node whose Epilog fails, so call this through the packaged script.`,
		Example: "  Epilog=/usr/libexec/gresgen/epilog",
	}
	format := formatFlag(cmd, "json")
	return a.jobCommand(cmd, func(ctx context.Context, script agent.Script) error {
		after, err := script.Epilog(ctx)
		if err != nil {
			return withExitCode(err)
		}
		if format.value == "json" {
			return verdict(after.Findings, printJSON(a, struct {
				header
				Action   phase.Outcome  `json:"action"`
				Findings []gres.Finding `json:"findings"`
			}{newHeader("epilog", after.Node), after.Action, orEmpty(after.Findings)}))
		}
		report := a.style().Findings(after.Findings, "")
		if after.Action.Detail != "" {
			report += after.Action.Detail + "\n"
		}
		return verdict(after.Findings, a.print(report))
	})
}
