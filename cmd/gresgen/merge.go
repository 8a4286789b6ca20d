package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/cluster/patch"
	"github.com/gresgen/gresgen/slurmconf"
)

func (a *app) mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge [FILE|DIR|-]...",
		Short: "Turn many nodes' JSON or snapshots into one report or configuration",
		Long: `Read node records from files, folders or stdin, as they are or as pdsh, clush or
srun --label print them. If a record is cut off, unusable or contradicted, merge
names it, prints its result without it, and exits 2.`,
		Example: `  pdsh -w 'g[001-250]' gresgen detect --format json | gresgen merge
  gresgen merge --slurm-conf /etc/slurm/slurm.conf nodes/
  gresgen merge --format node nodes/ > nodes.conf
  gresgen merge --format patch --slurm-conf /etc/slurm/slurm.conf nodes/ > gresgen.patch`,
	}
	format := formatFlag(cmd, "gres", "node", "patch", "json")
	slurmConf := cmd.Flags().String("slurm-conf", "", "follow and check what this `FILE` declares, and list the nodes that did not answer")
	addSettingFlags(cmd, "slurm-release")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
		}
		if format.value == "patch" {
			return a.printPatch(cmd.Context(), s, *slurmConf, args)
		}
		cluster := &merge.Cluster{Options: s.Options}
		if *slurmConf != "" {
			config, err := slurmconf.ReadConfig(*slurmConf)
			if err != nil {
				return err
			}
			a.logFindings(config.Problems()...)
			cluster.Declared, err = config.Nodes()
			if err != nil {
				return err
			}
			cluster.Names = config.Hostnames()
		}
		if err := a.readCluster(cluster, a.inputs(cmd.Context(), args)); err != nil {
			return err
		}
		return badRecords(cluster, a.printCluster(cluster, format.value))
	}
	return cmd
}

func (a *app) printCluster(cluster *merge.Cluster, format string) error {
	switch format {
	case "node":
		a.logFindings(cluster.Shortfalls()...)
		return a.print(cluster.NodeLines())
	case "gres":
		a.logFindings(append(cluster.Shortfalls(), cluster.ReleaseUnknown()...)...)
		return a.print(cluster.GresConf())
	case "json":
		return printJSON(a, struct {
			header
			merge.Report
		}{newHeader("cluster", ""), cluster.Report()})
	}
	return a.print(cluster.Report().Text(a.style()))
}

func (a *app) printPatch(ctx context.Context, s *settings, slurmConf string, inputs []string) error {
	if slurmConf == "" {
		return errors.New("--format patch needs --slurm-conf, the file to change")
	}
	site, cluster, err := a.readFleet(s, slurmConf, "", a.inputs(ctx, inputs))
	if err != nil {
		return err
	}
	a.logFindings(site.Config.Problems()...)
	p, err := patch.Make(ctx, slurmConf, site, cluster)
	if err != nil {
		return err
	}
	for _, note := range p.Notes {
		if note.Nodes != "" {
			note.Message = note.Nodes + ": " + note.Message
		}
		a.logFindings(note.Finding)
	}
	return badRecords(cluster, a.print(p.Diff))
}
