package main

import (
	"context"
	"errors"
	"io"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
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
	*config.Settings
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
		inspector := s.Live()
		if a.from != "" {
			inspector, err = s.Replay(a.from, cmd.Flags().Changed("slurm-conf"))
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
	ctx, cancel := context.WithTimeout(ctx, s.Deadline())
	defer cancel()
	return run(ctx, s)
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
