package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/metrics"
	"github.com/gresgen/gresgen/internal/node/render"
)

var healthFlags = []string{"dir", "state-dir", "drain", "undrain", "textfile", "kernel-log"}

func (a *app) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Check the GPUs once; exit 1 on a fault",
		Long: `Check the GPUs against those expected. A fault is looked at again before it counts.
Fit for Slurm's HealthCheckProgram, a prolog or NHC.`,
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
		monitor := s.monitor()
		defer monitor.Close()
		r := monitor.Once(cmd.Context())
		if s.textfile != "" {
			exporter := metrics.New()
			exporter.Update(r)
			if err := exporter.WriteTextfile(s.textfile); err != nil {
				a.log.Warn("cannot write the metrics: ", err)
			}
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
			Expected int            `json:"expected"`
			Present  int            `json:"present"`
			Action   health.Action  `json:"action"`
			Findings []gres.Finding `json:"findings"`
		}{newHeader("health", r.Node.Name), r.Expected, r.Present, r.Action, orEmpty(r.Findings)})
	}
	report := a.style().Findings(r.Findings, "") + fmt.Sprintf("%s: %s; %s\n", r.Node.Name, r.Presence(), render.Tally(r.Findings))
	if r.Action.Detail != "" {
		report += r.Action.Detail + "\n"
	}
	return a.print(report)
}
