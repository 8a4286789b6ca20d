package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
)

func (a *app) prologCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prolog",
		Short: "Before each job: record its GPUs, and keep it off one that has failed",
		Long: `Note the GPUs in SLURM_JOB_GPUS, and check the node. With drain = yes, a job whose own GPU
has failed goes back to the queue; if it cannot, the exit status is 5. Slurm holds a job whose
Prolog fails for any reason, so call this through the packaged script.`,
		Example: "  Prolog=/usr/libexec/gresgen/prolog",
	}
	return a.jobCommand(cmd, func(ctx context.Context, s *settings, monitor *health.Monitor) error {
		if os.Getenv("SLURM_JOB_GPUS") == "" {
			return nil
		}
		arrival, err := monitor.Prolog(ctx, os.LookupEnv)
		a.openRecord(ctx, s, arrival.JobView)
		a.writeMetrics(s, arrival.Report)
		if gres.HasError(arrival.Findings) {
			a.logFindings(arrival.Findings...)
			a.log.Warn(arrival.Action.Detail)
		}
		switch {
		case arrival.Requeued:
			a.log.Warn(strings.TrimPrefix(arrival.Refusal, "gresgen: "), "; it is back in the queue")
		case arrival.Refusal != "":
			return exitError{exitRefused, errors.New(strings.TrimPrefix(arrival.Refusal, "gresgen: "))}
		}
		return withExitCode(err)
	})
}

// jobCommand finishes a command that slurmd runs around a job.
func (a *app) jobCommand(cmd *cobra.Command, run func(context.Context, *settings, *health.Monitor) error) *cobra.Command {
	addSettingFlags(cmd, append(nodeFlags, "dir", "state-dir", "drain")...)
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
		monitor := s.monitor()
		defer monitor.Close()
		return run(cmd.Context(), s, monitor)
	}
	return cmd
}
