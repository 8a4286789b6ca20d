package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/hook"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/site"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Write gres.conf, node.conf, node.json and slurmd.env; the hook before slurmd",
		Long: `Wait for GPUs that are still coming up, then write this node's files, each by rename
and only if it changes. Whatever fails, slurmd finds a gres.conf that it can read.`,
		Example: `  gresgen apply
  gresgen apply --dir /tmp/try --wait 0`,
		Args: cobra.NoArgs,
		RunE: a.apply,
	}
	addSettingFlags(cmd, append(nodeFlags, "dir", "wait", "state-dir")...)
	a.addFromFlag(cmd)
	return cmd
}

// hookTimes returns the whole deadline, and the part of it that may go to waiting.
func (s *settings) hookTimes() (deadline, wait time.Duration) {
	if s.wait != nil {
		return *s.wait + cmp.Or(s.timeout, defaultTimeout), *s.wait
	}
	deadline = cmp.Or(s.timeout, 3*defaultTimeout)
	return deadline, deadline * 2 / 3
}

func (a *app) apply(cmd *cobra.Command, _ []string) error {
	if site.InJob() && a.from == "" {
		return errors.New("apply does not run inside a Slurm job, where it would see only the job's GPUs and shrink the live fragment")
	}
	s, settingsErr := a.loadSettings(cmd)
	if s == nil {
		return settingsErr
	}
	if settingsErr != nil { // Any value may be half set, but the folder must still get a fragment.
		dir := cmp.Or(s.runDir, defaultSettings().runDir)
		s = defaultSettings()
		s.runDir = dir
		s.locateSlurm()
	}
	deadline, wait := s.hookTimes()
	h := hook.Hook{Inspector: s.live(), Dir: s.runDir, Wait: wait, Shielded: s.health().Shielded}
	if a.from != "" {
		if !cmd.Flags().Changed("dir") {
			return errors.New("--from needs --dir, lest another machine's GPUs replace this one's")
		}
		var err error
		h.Inspector, err = s.replay(a.from, cmd.Flags().Changed("slurm-conf"))
		if err != nil {
			return err
		}
		h.Wait, h.Shielded = 0, nil
	} else {
		h.Modprobe = "nvidia-modprobe"
	}
	// Reads and children have deadlines of their own; this one is for a write that blocks.
	watchdog := time.AfterFunc(deadline+hook.Grace, func() {
		a.log.Error("out of time while writing to ", h.Dir)
		os.Exit(exitFailed)
	})
	defer watchdog.Stop()
	ctx, cancel := context.WithTimeout(cmd.Context(), deadline)
	defer cancel()
	if settingsErr != nil {
		return withExitCode(h.Fail(ctx, s.slurm.Hardware().Name, inspect.InputError{Err: settingsErr}))
	}
	outcome, err := h.Apply(ctx)
	a.logView(outcome.View)
	if len(outcome.Changed) > 0 {
		a.log.Info("wrote ", strings.Join(outcome.Changed, ", "), " in ", h.Dir)
	}
	return withExitCode(err)
}
