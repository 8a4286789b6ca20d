package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/slurmconf"
)

func (a *app) detectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "detect",
		Short: "When you set up a node: show its GPUs, and the lines for Slurm's files",
		Long:  `Show the node's GPUs, and what to tell Slurm about them. It changes nothing.`,
		Example: `  gresgen detect
  gresgen detect --format node     the line for slurm.conf
  gresgen detect --format gres     the lines for gres.conf
  gresgen detect --from c1.snapshot --format json`,
	}
	format := formatFlag(cmd, "gres", "node", "json", "nfd")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		view, err := a.look(ctx, s, inspect.Request{})
		if err != nil {
			return err
		}
		switch n := view.Node; format.value {
		case "gres":
			return a.print(slurmconf.Fragment(n))
		case "node":
			return a.print(slurmconf.NodeLine(n.Name, n.Slurm) + "\n")
		case "json":
			return printJSON(a, n)
		case "nfd":
			return a.print(render.NFD(n))
		default:
			return a.print(a.style().Node(n, s.RunDir.Fragment()))
		}
	})
}
