package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/wording"
)

// checkFlags are the flags of check that are not settings.
type checkFlags struct {
	json           bool
	gresConf       string
	requireAnswers bool
	// askSlurm is set if the command line names slurm.conf.
	askSlurm bool
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [--from ANSWERS [MORE]...]",
		Short: "Before you change Slurm's files: test them against one node or all nodes",
		Long: `Tell whether Slurm will accept slurm.conf and gres.conf on this hardware, and give jobs
the right GPUs. To check other nodes, name their snapshots or JSON with --from.`,
		Example: `  gresgen check
  gresgen check --gres-conf new-gres.conf
  gresgen check --from c1.snapshot --slurm-conf /etc/slurm/slurm.conf
  gresgen check --from answers --slurm-conf /etc/slurm/slurm.conf`,
	}
	format := formatFlag(cmd, "json")
	gresConf := cmd.Flags().String("gres-conf", "", "the `FILE` to check (default: gres.conf beside slurm.conf)")
	requireAnswers := cmd.Flags().Bool("require-answers", false, "with --from, exit 1 if a node that is declared with GPUs did not answer")
	addSettingFlags(cmd, append([]string{"dir"}, nodeFlags...)...)
	cmd.Flags().StringVar(&a.from, "from", "", "check the nodes in `ANSWERS` (a file, a folder or -), and not this machine")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if a.from == "" && len(args) > 0 {
			return fmt.Errorf("check needs a flag before a file: use --from %s for nodes' answers or a snapshot, "+
				"and --slurm-conf or --gres-conf for Slurm's files", args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, more []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		flags := checkFlags{format.value == "json", *gresConf, *requireAnswers, cmd.Flags().Changed("slurm-conf")}
		if flags.requireAnswers && (a.from == "" || s.Slurm.Conf == "") {
			return errors.New("--require-answers needs --from, and --slurm-conf to tell which nodes should answer")
		}
		if a.from == "" {
			return a.checkNode(cmd.Context(), session{s, s.Live()}, flags)
		}
		return a.checkAnswers(cmd.Context(), s, flags, more)
	}
	return cmd
}

func (a *app) checkNode(ctx context.Context, s session, flags checkFlags) error {
	return s.within(ctx, func(ctx context.Context, s session) error {
		checker := check.Checker{Inspector: s.Inspector, GresConf: flags.gresConf, Dir: s.RunDir, Live: a.from == "",
			Draining: s.Health().Draining(ctx)}
		view, findings, err := checker.Run(ctx)
		if err != nil {
			a.logView(view)
			return withExitCode(err)
		}
		name := view.Node.Name
		if flags.json {
			return verdict(findings, printJSON(a, struct {
				header
				Findings []gres.Finding `json:"findings"`
			}{newHeader("check", name), orEmpty(findings)}))
		}
		return verdict(findings, a.print(a.style().Findings(findings, "")+fmt.Sprintf("%s: %s\n", name, render.Tally(findings))))
	})
}

// checkAnswers checks a file with one snapshot as a single node, and any other input as a fleet.
func (a *app) checkAnswers(ctx context.Context, s *config.Settings, flags checkFlags, more []string) error {
	if info, err := os.Stat(a.from); a.from == "-" || len(more) > 0 || flags.requireAnswers || err == nil && info.IsDir() {
		return a.checkFleet(ctx, s, flags, a.inputs(ctx, append([]string{a.from}, more...)))
	}
	f, err := os.Open(a.from)
	if err != nil {
		return err
	}
	defer f.Close()
	var start bytes.Buffer // A pipe cannot be read twice.
	snap, err := answers.Snapshot(a.from, io.TeeReader(f, &start))
	switch {
	case err == nil:
		return a.checkNode(ctx, session{s, s.ReplaySnapshot(snap, flags.askSlurm)}, flags)
	case errors.Is(err, answers.ErrNotOneSnapshot), errors.As(err, new(answers.NoRecordError)), errors.As(err, new(*fileio.TooLargeError)):
		return a.checkFleet(ctx, s, flags, func(c *merge.Cluster) error { return c.Read(ctx, a.from, io.MultiReader(&start, f)) })
	}
	return err
}

func (a *app) checkFleet(ctx context.Context, s *config.Settings, flags checkFlags, read func(*merge.Cluster) error) error {
	site, cluster, err := a.readFleet(s, s.Slurm.Conf, flags.gresConf, read)
	if err != nil {
		return err
	}
	findings, err := site.Check(ctx, cluster, flags.requireAnswers)
	if err != nil {
		return err
	}
	findings = append(findings, powerSaving(s, cluster)...)
	for _, problem := range cluster.Problems {
		findings = append(findings, merge.Finding{Finding: problem})
	}
	nodes, plain := len(cluster.Members()), merge.WithoutNodes(findings)
	if flags.json {
		err = printJSON(a, struct {
			header
			Nodes    int             `json:"nodes"`
			Findings []merge.Finding `json:"findings"`
		}{newHeader("check", ""), nodes, findings})
	} else {
		err = a.print(merge.FindingsText(a.style(), findings) + wording.Count(nodes, "node") + ": " + render.Tally(plain) + "\n")
	}
	return verdict(plain, badRecords(cluster, err))
}

// powerSaving assumes that the nodes have this machine's settings, as the rest of the check does.
func powerSaving(s *config.Settings, cluster *merge.Cluster) (findings []merge.Finding) {
	members := cluster.Members()
	if !s.Drain || s.Slurm.Conf == "" || len(members) == 0 {
		return nil
	}
	conf, _ := site.ReadSettings(s.Slurm.Conf) // It has just been read.
	release := cmp.Or(s.Policy.SlurmRelease, members[0].Node().SlurmRelease)
	for _, f := range check.PowerSaving(conf, merge.Names(members), release, check.Draining{Drain: true, Undrain: s.Undrain}) {
		findings = append(findings, merge.Finding{Finding: f})
	}
	return findings
}
