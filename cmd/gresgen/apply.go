package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Before slurmd starts: write this node's gres.conf (the hook)",
		Long: `Wait for GPUs that are still coming up, then replace those of this node's files that
have changed, each atomically. Whatever fails, slurmd finds a gres.conf that it can read.`,
		Example: `  gresgen apply
  gresgen apply --dir /tmp/try --wait 0`,
		Args: cobra.NoArgs,
		RunE: a.apply,
	}
	addSettingFlags(cmd, append(nodeFlags, "dir", "wait", "state-dir")...)
	a.addFromFlag(cmd)
	return cmd
}

func (a *app) apply(cmd *cobra.Command, _ []string) error {
	if jobenv.Self.InJob() && a.from == "" {
		return errors.New("apply does not run inside a Slurm job, where it would see only the job's GPUs and shrink the live fragment")
	}
	s, err := a.readWithFlags(cmd)
	if err != nil {
		return err
	}
	// A mistake in the settings must not cost the node its GPUs, so the run goes on without that line.
	for _, mistake := range s.Mistakes {
		if !mistake.Skipped {
			a.logFindings(gres.Finding{Severity: gres.Error, Code: codes.Setting, Message: mistake.Err.Error(),
				Remedy: "fix the line, which is ignored until then"})
		}
	}
	h, deadline, err := a.hook(cmd, s)
	if err != nil {
		return err
	}
	// Reads and children have deadlines of their own; this one is for a write that blocks.
	watchdog := time.AfterFunc(deadline+hook.Grace, func() {
		a.log.Error("timed out while writing to ", h.RunDir)
		os.Exit(exitFailed)
	})
	defer watchdog.Stop()
	ctx, cancel := context.WithTimeout(cmd.Context(), deadline)
	defer cancel()
	outcome, err := h.Apply(ctx)
	a.logView(outcome.View)
	if len(outcome.Changed) > 0 {
		a.log.Info("wrote ", strings.Join(outcome.Changed, ", "), " in ", h.RunDir)
	}
	if err == nil && s.Err() != nil {
		return exitError{code: exitUsage}
	}
	return withExitCode(err)
}

func (a *app) hook(cmd *cobra.Command, s *config.Settings) (h hook.Hook, deadline time.Duration, err error) {
	deadline, wait := s.HookTimes()
	given := cmd.Flags().Changed
	h = hook.Hook{Nodes: stored.Nodes{RunDir: s.RunDir}, SettingsUnreadable: s.MayAffectFragment()}
	if a.from != "" {
		if !given("dir") {
			return h, 0, errors.New("--from needs --dir, so that the snapshot's GPUs do not overwrite this machine's files")
		}
		h.Replayed = true
		h.Inspector, err = s.Replay(a.from, given("slurm-conf"))
		return h, deadline, err
	}
	h.Inspector, h.Wait, h.DrainedWithJobs, h.Modprobe = s.Live(), wait, s.Health().DrainedWithJobs, "nvidia-modprobe"
	h.Options.NVMLTimeout = cmp.Or(s.LibraryTimeout, deadline)
	if !given("dir") || given("state-dir") { // A trial in another folder is not remembered.
		h.StateDir = s.StateDir
	}
	return h, deadline, nil
}
