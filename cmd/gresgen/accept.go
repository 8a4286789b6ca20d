package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

func (a *app) acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "After a repair or a planned change: record today's GPUs as the expected ones",
		Long: `Record the GPUs by PCI address, with their partition modes, and the network ports
that are up. Errors that have been counted or logged so far are listed, and ignored from
now on. Run it on a healthy node, and again after changing the node on purpose.

With --from, the record applies to every node with the snapshot's hardware, as in an image.`,
		Example: `  gresgen accept
  gresgen accept --from g001.snapshot --state-dir /images/gpu/var/lib/gresgen`,
	}
	force := cmd.Flags().Bool("force", false, "record fewer GPUs than are declared")
	addSettingFlags(cmd, "dir", "state-dir", "kernel-log")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		monitor := s.Monitor()
		defer monitor.Close()
		who := "Each node like %s"
		if a.from == "" {
			if jobenv.Self.InJob() {
				return errors.New("accept does not run inside a Slurm job, where it would see only the job's GPUs")
			}
			who, s.Inspector.Options.Previous = "%s", s.RunDir.Node(nil)
		}
		view, err := a.look(ctx, s, inspect.Request{Hardware: detect.Extent{SkipConfirmation: true}})
		if err != nil {
			return err
		}
		n := view.Node
		if err := health.CheckCount(n); err != nil && !*force {
			return err
		}
		var accepted health.Acceptance
		if a.from == "" {
			accepted, err = monitor.Accept(ctx, n)
		} else {
			err = monitor.AcceptKind(ctx, n)
		}
		if err != nil {
			return exitError{exitFailed, err}
		}
		report := fmt.Sprintf(who+" is now expected to have %s.\n", n.Name, wording.Count(len(n.GPUs), "GPU"))
		if len(n.GPUs) > 0 {
			report += render.GPUs(n.GPUs)
		}
		for _, line := range accepted.Forgiven {
			report += "forgiven: " + wording.Printable(line) + "\n"
		}
		for _, line := range accepted.Standing {
			report += "still a fault: " + wording.Printable(line) + "\n"
		}
		return a.print(report)
	})
}
