package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/merge"
	"github.com/gresgen/gresgen/internal/wording"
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
  gresgen merge --format node nodes/ > nodes.conf`,
	}
	format := formatFlag(cmd, "gres", "node", "json")
	slurmConf := cmd.Flags().String("slurm-conf", "", "follow and check what this `FILE` declares, and list the nodes that did not answer")
	addSettingFlags(cmd, "slurm-release")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.loadSettings(cmd)
		if err != nil {
			return err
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
		}
		if err := a.readCluster(cmd.Context(), cluster, args); err != nil {
			return err
		}
		if err := a.printCluster(cluster, format.value); err != nil || len(cluster.Problems) == 0 {
			return err
		}
		return exitError{code: exitUsage}
	}
	return cmd
}

func (a *app) printCluster(cluster *merge.Cluster, format string) error {
	switch format {
	case "node":
		return a.print(cluster.NodeLines())
	case "gres":
		a.logFindings(cluster.ReleaseUnknown()...)
		return a.print(cluster.GresConf())
	case "json":
		return printJSON(a, struct {
			header
			merge.Report
		}{newHeader("cluster", ""), cluster.Report()})
	}
	return a.print(cluster.Report().Text(a.style()))
}

func (a *app) readCluster(ctx context.Context, cluster *merge.Cluster, args []string) error {
	if len(args) == 0 {
		if stdin, ok := a.stdin.(io.Writer); ok && isTerminal(stdin) {
			return errors.New("name some files, or pipe in the output of `gresgen detect --format json`")
		}
		args = []string{"-"}
	}
	stop := a.showProgress(cluster)
	var err error
	for i := 0; i < len(args) && err == nil; i++ {
		err = a.readInput(ctx, cluster, args[i])
	}
	stop()
	a.logFindings(cluster.Problems...)
	if cluster.Noise > 0 {
		a.log.Warn("skipped ", wording.Count(cluster.Noise, "line"), " of noise, such as ssh's errors and the nodes' warnings")
	}
	if err == nil && cluster.Count.Load() == 0 {
		return errors.New("the input has no node's record; make them with `gresgen detect --format json`")
	}
	return err
}

func (a *app) readInput(ctx context.Context, cluster *merge.Cluster, name string) error {
	if name == "-" {
		return cluster.Read(ctx, "stdin", a.stdin)
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		name += "/" // WalkDir would not enter a link to a folder.
	}
	return filepath.WalkDir(name, func(path string, entry fs.DirEntry, err error) error {
		hidden := path != name && strings.HasPrefix(filepath.Base(path), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		before := cluster.Records
		err = cluster.Read(ctx, path, f)
		if err == nil && cluster.Records == before {
			a.log.Warn(path, " has no node's record")
		}
		return err
	})
}

// showProgress counts nodes on a terminal, once the input proves slow.
func (a *app) showProgress(cluster *merge.Cluster) (stop func()) {
	if !isTerminal(a.stderr) {
		return func() {}
	}
	done, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		erase := ""
		for tick := time.Tick(300 * time.Millisecond); ; erase = "\r\x1b[K" {
			select {
			case <-tick:
				_, _ = fmt.Fprintf(a.stderr, "%s%s so far", erase, wording.Count(int(cluster.Count.Load()), "node"))
			case <-done:
				_, _ = io.WriteString(a.stderr, erase)
				return
			}
		}
	}()
	return func() {
		close(done)
		<-gone
	}
}
