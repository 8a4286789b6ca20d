package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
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
	return a.jobCommand(cmd, func(ctx context.Context, s *settings, monitor *health.Monitor) error {
		after := health.JobView{Report: health.Report{Node: &gres.Node{}}}
		var err error
		if os.Getenv("SLURM_JOB_GPUS") != "" {
			var awaitRecord func()
			after, err = monitor.Epilog(ctx, os.LookupEnv, func(job health.JobView) { awaitRecord = a.closeRecord(ctx, s, job) })
			awaitRecord()
		}
		if err != nil {
			return withExitCode(err)
		}
		if format.value == "json" {
			return verdict(after.Findings, printJSON(a, struct {
				header
				Action   health.Action  `json:"action"`
				Findings []gres.Finding `json:"findings"`
			}{newHeader("epilog", after.Node.Name), after.Action, orEmpty(after.Findings)}))
		}
		report := a.style().Findings(after.Findings, "")
		if after.Action.Detail != "" {
			report += after.Action.Detail + "\n"
		}
		return verdict(after.Findings, a.print(report))
	})
}
