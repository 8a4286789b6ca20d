package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/inspect"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "To examine a node elsewhere: print it as one file for --from or merge",
		Long: `Print everything that detection read, as text. It holds the node's Slurm name and
the GPUs' own ids, and no other identifier. --node-name replaces the name.`,
		Example: `  gresgen snapshot > c1.snapshot
  gresgen detect --from c1.snapshot`,
	}
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		snap, view, err := s.Capture(ctx)
		a.logView(view)
		if errors.As(err, &inspect.InputError{}) || !gres.IsNodeName(snap.Name) {
			return withExitCode(err)
		}
		// The snapshot of a node on which detection fails is the one most worth having.
		return errors.Join(a.print(snap.String()), withExitCode(err))
	})
}
