package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *logrus.Logger

	config, from, logFormat string
	verbose                 bool
}

// session is the settings and the inspector of a command that looks at a node once.
type session struct {
	*settings
	inspect.Inspector
}

// nodeCommand adds the flags and the RunE of a command that looks at a node, live or from a snapshot, within the timeout.
func (a *app) nodeCommand(cmd *cobra.Command, run func(ctx context.Context, s session) error) *cobra.Command {
	addSettingFlags(cmd, nodeFlags...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		inspector := s.live()
		if a.from != "" {
			inspector, err = s.replay(a.from, cmd.Flags().Changed("slurm-conf"))
			if err != nil {
				return err
			}
		}
		return session{s, inspector}.within(cmd.Context(), run)
	}
	return cmd
}

// within runs a command under the timeout.
func (s session) within(ctx context.Context, run func(context.Context, session) error) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.timeout, defaultTimeout))
	defer cancel()
	return run(ctx, s)
}

// locateSlurm runs once in a command, when the settings are complete.
func (s *settings) locateSlurm() {
	s.slurm = site.Locate(s.slurmConf, s.nodeName, scontrol.Client{Program: s.scontrol, Timeout: s.slurmTimeout})
	s.slurm.Unfollowed = !s.followSlurm
	s.slurm.LastKnown = sync.OnceValue(s.LastKnown)
}

func (s *settings) machine() detect.Machine {
	return detect.Machine{Files: &sysfs.Guard{FS: sysfs.Host{}, Patience: s.readTimeout}, Libraries: &probe.Children{}}
}

func (s *settings) live() inspect.Inspector {
	return inspect.Inspector{Machine: s.machine(), Options: s.Options, Slurm: s.slurm, Last: s.Latest}
}

// inJob is like live, but takes the node's name from the job's environment.
func (s *settings) inJob() inspect.Inspector {
	s.slurm.Name = cmp.Or(s.nodeName, os.Getenv("SLURMD_NODENAME"), s.slurm.Name)
	return s.live()
}

// replay is replaySnapshot for a file.
func (s *settings) replay(path string, askSlurm bool) (inspect.Inspector, error) {
	f, err := os.Open(path)
	if err != nil {
		return inspect.Inspector{}, err
	}
	defer f.Close()
	snap, err := answers.Snapshot(path, f)
	if err != nil {
		return inspect.Inspector{}, err
	}
	return s.replaySnapshot(snap, askSlurm), nil
}

// replaySnapshot consults this machine's Slurm only if the command line asks for it.
func (s *settings) replaySnapshot(snap *snapshot.Snapshot, askSlurm bool) inspect.Inspector {
	snap.Name = cmp.Or(s.nodeName, snap.Name)
	if askSlurm {
		s.slurm.LastKnown = func() *site.LastKnown { return nil } // This machine's Slurm is not the snapshot's.
		return inspect.ReplayAgainst(snap, s.Options, s.slurm)
	}
	return inspect.Replay(snap, s.Options)
}

func (s *settings) monitor() *health.Monitor { return &health.Monitor{Config: s.health()} }

func (s *settings) health() health.Config {
	return health.Config{Rules: s.Rules, Machine: s.machine(), Options: s.Options, Timeout: cmp.Or(s.timeout, defaultTimeout),
		Slurm: s.slurm, Controller: s.slurm.Controller(), Nodes: s.Nodes}
}

// look detects, logs the findings, and gives any error its exit code.
func (a *app) look(ctx context.Context, s session, request inspect.Request) (inspect.View, error) {
	view, err := s.Look(ctx, request)
	a.logView(view)
	return view, withExitCode(err)
}

func (a *app) logView(view inspect.View) {
	if view.Node != nil {
		a.logFindings(view.Node.Findings...)
	}
	for _, path := range view.Tried {
		a.log.Debug("tried ", path)
	}
}

// withExitCode gives an error of detection its exit code.
func withExitCode(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, &inspect.InputError{}):
		return exitError{exitUsage, err}
	case errors.Is(err, detect.ErrNoLibrary):
		return exitError{exitNoLibrary, err}
	}
	return exitError{exitFailed, err}
}
