package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/cluster/patch"
	"github.com/gresgen/gresgen/internal/config"
)

func (a *app) mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge [FILE|DIR|-]...",
		Short: "When you have many nodes' output: turn it into one report or configuration",
		Long: `Read node records from files, folders or stdin, as they are or as pdsh, clush or
srun --label print them. A record is the JSON of detect or health, or a snapshot.
If one is cut off, unusable or contradicted, merge names it, prints its result
without it, and exits 2.`,
		Example: `  pdsh -w 'g[001-250]' gresgen detect --format json | gresgen merge
  pdsh -w 'g[001-250]' gresgen health --format json | gresgen merge
  gresgen merge --slurm-conf /etc/slurm/slurm.conf nodes/
  gresgen merge --format node nodes/ > nodes.conf
  gresgen merge --format patch --scripts --slurm-conf /etc/slurm/slurm.conf nodes/ > gresgen.patch`,
	}
	format := formatFlag(cmd, "gres", "node", "patch", "json")
	slurmConf := cmd.Flags().String("slurm-conf", "", "follow and check what this `FILE` declares, and list the nodes that did not answer")
	scripts := cmd.Flags().Bool("scripts", false, "with --format patch, also add the prolog, the epilog and PrologFlags=Alloc")
	addSettingFlags(cmd, "slurm-release")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		if format.value == "patch" {
			return a.printPatch(cmd.Context(), s, *slurmConf, args, *scripts)
		}
		if *scripts {
			return errors.New("--scripts needs --format patch")
		}
		return a.printCluster(cmd.Context(), s, *slurmConf, args, format.value)
	}
	return cmd
}

func (a *app) printCluster(ctx context.Context, s *config.Settings, slurmConf string, inputs []string, format string) (err error) {
	cluster := &merge.Cluster{Options: s.Options}
	var site *fleet.Site
	if slurmConf != "" {
		site, err = fleet.OpenSlurmConf(slurmConf, s.Policy)
		if err != nil {
			return err
		}
		a.logFindings(site.Config.Problems()...)
		cluster.Declared, cluster.Names = site.Declared, site.Config.Hostnames()
	}
	if err := a.readCluster(cluster, a.inputs(ctx, inputs)); err != nil {
		return err
	}
	if err := needHardware(cluster); err != nil && (format == "node" || format == "gres") {
		return err
	}
	switch format {
	case "node":
		a.logFindings(cluster.Shortfalls()...)
		err = a.print(cluster.NodeLines())
	case "gres":
		a.logFindings(append(cluster.Shortfalls(), cluster.ReleaseUnknown()...)...)
		err = a.print(cluster.GresConf())
	default:
		err = a.printReport(ctx, site, cluster, format)
	}
	return badRecords(cluster, err)
}

// printReport takes a nil site if no slurm.conf is given.
func (a *app) printReport(ctx context.Context, site *fleet.Site, cluster *merge.Cluster, format string) (err error) {
	report := cluster.Report()
	if site != nil {
		report.Declared, err = site.Mistakes(ctx, cluster)
		if err != nil {
			return err
		}
	}
	if format == "json" {
		return printJSON(a, struct {
			header
			merge.Report
		}{newHeader("cluster", ""), report})
	}
	return a.print(report.Text(a.style()))
}

func (a *app) printPatch(ctx context.Context, s *config.Settings, slurmConf string, inputs []string, scripts bool) error {
	if slurmConf == "" {
		return errors.New("--format patch needs --slurm-conf, the file to change")
	}
	scriptDir := ""
	if scripts {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		scriptDir, err = patch.FindScripts(program, "/usr/local", "/usr")
		if err != nil {
			return err
		}
	}
	site, cluster, err := a.readFleet(s, slurmConf, "", a.inputs(ctx, inputs))
	if err != nil {
		return err
	}
	a.logFindings(site.Config.Problems()...)
	diff, notes, err := patch.Make(ctx, site, cluster, scriptDir)
	if err != nil {
		return err
	}
	for _, note := range notes {
		if note.Nodes != "" {
			note.Message = note.Nodes + ": " + note.Message
		}
		a.logFindings(note.Finding)
	}
	return badRecords(cluster, a.print(diff))
}
