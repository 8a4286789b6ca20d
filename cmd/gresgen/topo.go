package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/render"
)

func (a *app) topoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topo",
		Short: "Show the GPUs' links, NUMA nodes and nearest network cards",
		Example: `  gresgen topo
  gresgen topo --format svg > node.svg`,
	}
	format := formatFlag(cmd, "svg")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		view, err := a.look(ctx, s, inspect.Show)
		if err != nil {
			return err
		}
		if format.value == "svg" {
			return a.print(render.SVG(view.Node))
		}
		return a.print(a.style().Topo(view.Node))
	})
}
