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
		Use:     "doctor",
		Short:   "When a node is drained or lacks GPUs: find the cause and the fix",
		Long:    `Test each step from the PCI bus to Slurm, and say what is wrong and how to fix it. It changes nothing.`,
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
		monitor := s.monitor()
		defer monitor.Close()
		d := doctor.Doctor{Health: monitor, Inspector: s.Inspector, Live: a.from == "", Dir: s.RunDir, Control: s.slurm.Controller()}
		steps := d.Examine(ctx, view, err)
		var findings []gres.Finding
		for _, step := range steps {
			findings = append(findings, step.Findings...)
		}
		if format.value == "json" {
			return verdict(findings, printJSON(a, struct {
				header
				Steps    []doctor.Step  `json:"steps"`
				Findings []gres.Finding `json:"findings"`
			}{newHeader("doctor", view.Node.Name), steps, orEmpty(findings)}))
		}
		return verdict(findings, a.print(doctor.Text(a.style(), steps)))
	})
}
