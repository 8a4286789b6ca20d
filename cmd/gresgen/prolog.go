package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/agent"
	"github.com/gresgen/gresgen/internal/job/usage/record"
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
	return a.jobCommand(cmd, func(ctx context.Context, script agent.Script) error {
		// When the script's time is up, a job that is known to have a dead GPU must still be refused.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
		defer stop()
		err := script.Prolog(ctx)
		if errors.As(err, &agent.RefusedError{}) {
			return exitError{exitRefused, err}
		}
		return withExitCode(err)
	})
}

// jobCommand finishes a command that slurmd runs around a job.
func (a *app) jobCommand(cmd *cobra.Command, run func(context.Context, agent.Script) error) *cobra.Command {
	addSettingFlags(cmd, append(nodeFlags, "dir", "state-dir", "drain")...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		debug.SetGCPercent(record.ShortRunGCPercent)
		s, err := a.loadSettings(cmd)
		if err != nil && (s == nil || !s.OnlyUsageIsWrong()) {
			return err
		} else if err != nil {
			a.log.Warn(err)
		}
		if os.Getenv("SLURM_JOB_ID") == "" {
			return fmt.Errorf("SLURM_JOB_ID is not set; %s is for slurmd to run", cmd.Name())
		}
		script := agent.NewScript(s, agent.Log{Logger: a.log})
		defer script.Close()
		return run(cmd.Context(), script)
	}
	return cmd
}
