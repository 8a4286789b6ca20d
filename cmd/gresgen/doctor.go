package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/doctor"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "When a node is drained or lacks GPUs: find the cause and the fix",
		Long: `Test each step from the PCI bus to Slurm, and say what is wrong and how to fix it. Then show
which parts of gresgen are on, off or half on, and the next step for each. It changes nothing.`,
		Example: "  gresgen doctor",
	}
	format := formatFlag(cmd, "json")
	addSettingFlags(cmd, "dir", "state-dir")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		view, err := s.Look(ctx, inspect.Request{Hardware: detect.Extent{EveryLibrary: true}, Slurm: site.Query{PreferFiles: true}})
		if errors.As(err, &inspect.InputError{}) || errors.Is(err, detect.ErrBlind) || errors.Is(err, detect.ErrNoLibrary) {
			a.logView(view)
			return withExitCode(err)
		}
		monitor := s.Monitor()
		defer monitor.Close()
		d := doctor.Doctor{Health: monitor, Inspector: s.Inspector, Live: a.from == "", Dir: s.RunDir,
			Control: s.Settings.Slurm.Controller(), Outputs: s.Outputs()}
		report := d.Examine(ctx, view, err)
		if format.value == "json" {
			return verdict(report.Findings(), printJSON(a, struct {
				header
				doctor.Report
				Findings []gres.Finding `json:"findings"`
			}{newHeader("doctor", view.Node.Name), report, report.Findings()}))
		}
		return verdict(report.Findings(), a.print(report.Text(a.style())))
	})
}
