package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
)

func (a *app) topoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topo",
		Short: "When you choose a layout: show the GPUs' links, NUMA nodes and network cards",
		Example: `  gresgen topo
  gresgen topo --format svg > node.svg`,
	}
	format := formatFlag(cmd, "svg", "json")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		view, err := a.look(ctx, s, inspect.Request{})
		if err != nil {
			return err
		}
		switch format.value {
		case "svg":
			return a.print(render.SVG(view.Node))
		case "json":
			return printJSON(a, struct {
				header
				render.Topology
			}{newHeader("topo", view.Node.Name), render.NewTopology(view.Node, view.Layout)})
		}
		return a.print(a.style().Topo(view.Node))
	})
}
