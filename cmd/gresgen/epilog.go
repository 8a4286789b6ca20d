package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
)

func (a *app) prologCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prolog",
		Short:   "In Slurm's Prolog: note which GPUs the job holds, for the metrics",
		Example: "  Prolog=/usr/libexec/gresgen/prolog",
	}
	return a.jobCommand(cmd, func(ctx context.Context, monitor *health.Monitor) error {
		return withExitCode(monitor.Prolog(ctx, os.LookupEnv))
	})
}

func (a *app) epilogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "epilog",
		Short: "In Slurm's Epilog: exit 1 if the job has left a process or memory on its GPUs",
		Long: `Look at the GPUs in SLURM_JOB_GPUS, and wait for epilog_wait if something is still on
them. It kills nothing, and drains only if that is allowed. Slurm drains a node whose
Epilog fails, with a reason of its own, so call this through the packaged script.`,
		Example: "  Epilog=/usr/libexec/gresgen/epilog",
	}
	format := formatFlag(cmd, "json")
	addSettingFlags(cmd, "state-dir", "drain")
	return a.jobCommand(cmd, func(ctx context.Context, monitor *health.Monitor) error {
		after, err := monitor.Epilog(ctx, os.LookupEnv)
		if err != nil {
			return withExitCode(err)
		}
		if format.value == "json" {
			return verdict(after.Findings, printJSON(a, struct {
				header
				Action   health.Action  `json:"action"`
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

// jobCommand finishes a command that slurmd runs around a job.
func (a *app) jobCommand(cmd *cobra.Command, run func(context.Context, *health.Monitor) error) *cobra.Command {
	addSettingFlags(cmd, append(nodeFlags, "dir")...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		if os.Getenv("SLURM_JOB_ID") == "" {
			return fmt.Errorf("SLURM_JOB_ID is not set; %s is for slurmd to run", cmd.Name())
		}
		s.slurm.Name = cmp.Or(s.nodeName, os.Getenv("SLURMD_NODENAME"), s.slurm.Name)
		return run(cmd.Context(), s.monitor())
	}
	return cmd
}
