package main

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/agent"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/render"
)

var healthFlags = []string{"dir", "state-dir", "drain", "undrain", "textfile", "kernel-log"}

func (a *app) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "When a GPU may have failed: check once, and drain the node if allowed",
		Long: `Check the GPUs against those expected. A fault counts only if a second look
confirms it, and the exit status is then 1. The node is drained only with --drain or
drain = yes, and returned to service only with --undrain or undrain = yes as well.

Slurm passes no arguments and sets no PATH, so give it the packaged scripts, which are in
/usr/libexec/gresgen:

  healthcheck   for HealthCheckProgram; runs health, and never fails
  prolog        for Prolog; fails only if the job's GPU has failed and it cannot be requeued
  epilog        for Epilog; never fails
  mail          for MailProg; adds a GPU job's report to the mail at its end
  gresgen.nhc   for LBNL NHC; fails on a fault, so NHC drains the node even with drain = no`,
		Example: `  gresgen health
  gresgen health --drain`,
		Args: cobra.NoArgs,
	}
	format := formatFlag(cmd, "json")
	addSettingFlags(cmd, append(nodeFlags, healthFlags...)...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT) // Stop return_test when we exit.
		defer stop()
		r, err := agent.Health(ctx, s, agent.Log{Logger: a.log})
		if err != nil {
			return exitError{exitFailed, err}
		}
		err = verdict(r.Findings, a.printHealth(r, format.value))
		if err == nil && r.Blind {
			return exitError{exitFailed, errors.New("could not read the hardware")}
		}
		return err
	}
	return cmd
}

func (a *app) printHealth(r health.Report, format string) error {
	if format == "json" {
		return printJSON(a, struct {
			header
			Expected int       `json:"expected"`
			Present  int       `json:"present"`
			Time     time.Time `json:"time"`
			phase.Status
			Action   phase.Outcome  `json:"action"`
			Findings []gres.Finding `json:"findings"`
			History  health.History `json:"history"`
		}{newHeader("health", r.Node.Name), r.Expected, r.Present, r.Time.UTC().Truncate(time.Second), r.Status, r.Action,
			orEmpty(r.Findings), append(health.History{}, r.History...)})
	}
	report := r.History.Text() + a.style().Findings(r.Findings, "")
	report += fmt.Sprintf("%s: %s; %s\n", r.Node.Name, r.Presence(), render.Tally(r.Findings))
	report += r.Status.Text()
	if r.Action.Detail != "" {
		report += r.Action.Detail + "\n"
	}
	return a.print(report)
}
