package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/check"
	"github.com/gresgen/gresgen/internal/render"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Tell whether Slurm will accept a configuration on this hardware, and run jobs rightly",
		Example: `  gresgen check
  gresgen check --gres-conf new-gres.conf
  gresgen check --from c1.snapshot --slurm-conf /etc/slurm/slurm.conf`,
	}
	format := formatFlag(cmd, "json")
	gresConf := cmd.Flags().String("gres-conf", "", "the `FILE` to check (default: gres.conf beside slurm.conf)")
	addSettingFlags(cmd, "dir")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		view, findings, err := check.Checker{Inspector: s.Inspector, GresConf: *gresConf, Dir: s.runDir, Live: a.from == ""}.Run(ctx)
		if err != nil {
			a.logView(view)
			return withExitCode(err)
		}
		name := view.Node.Name
		if format.value == "json" {
			return verdict(findings, printJSON(a, struct {
				header
				Findings []gres.Finding `json:"findings"`
			}{newHeader("check", name), orEmpty(findings)}))
		}
		return verdict(findings, a.print(a.style().Findings(findings, "")+fmt.Sprintf("%s: %s\n", name, render.Tally(findings))))
	})
}
