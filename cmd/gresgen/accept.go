package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/render"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/wording"
)

func (a *app) acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Record today's GPUs as the expected ones",
		Long: `Record the GPUs by PCI address, with their partition modes and error counts. Run it
on a node that is as it should be, and again after changing the node on purpose.`,
		Example: "  gresgen accept",
	}
	addSettingFlags(cmd, "dir", "state-dir")
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		if site.InJob() {
			return errors.New("accept does not run inside a Slurm job, where it would see only the job's GPUs")
		}
		s.Inspector.Options.Previous = s.runDir.Node(nil)
		view, err := a.look(ctx, s, inspect.Accept)
		if err != nil {
			return err
		}
		if err := s.health().Accept(ctx, view.Node); err != nil {
			return exitError{exitFailed, err}
		}
		report := fmt.Sprintf("%s is now expected to have %s.\n", view.Node.Name, wording.Count(len(view.Node.GPUs), "GPU"))
		if len(view.Node.GPUs) > 0 {
			report += render.GPUs(view.Node.GPUs)
		}
		return a.print(report)
	})
}
