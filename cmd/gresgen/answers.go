package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/wording"
)

// inputs returns a function that reads the named files and folders into a cluster. Without names, it reads stdin.
func (a *app) inputs(ctx context.Context, names []string) func(*merge.Cluster) error {
	return func(cluster *merge.Cluster) error {
		if len(names) == 0 {
			if stdin, ok := a.stdin.(io.Writer); ok && isTerminal(stdin) {
				return errors.New("name some files, or pipe in the output of `gresgen detect --format json`")
			}
			names = []string{"-"}
		}
		for _, name := range names {
			if err := a.readInput(ctx, cluster, name); err != nil {
				return err
			}
		}
		return nil
	}
}

// readCluster fills a cluster, and logs the records and lines that it skipped.
func (a *app) readCluster(cluster *merge.Cluster, read func(*merge.Cluster) error) error {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), 900<<20)) // Near this limit, garbage is collected more often.
	stop := a.showProgress(cluster)
	err := read(cluster)
	stop()
	cluster.EndInput()
	a.logFindings(cluster.Problems...)
	a.logSkipped(cluster)
	if err == nil && cluster.Count.Load() == 0 {
		return errors.New("no node answered: the input has no node's record; make them with `gresgen detect --format json`")
	}
	return err
}

// readFleet reads a site's files, and then its nodes' answers.
func (a *app) readFleet(s *config.Settings, slurmConf, gresConf string,
	read func(*merge.Cluster) error,
) (*fleet.Site, *merge.Cluster, error) {
	site, err := fleet.Open(slurmConf, gresConf, s.RunDir.Fragment(), s.Policy)
	if err != nil {
		return nil, nil, err
	}
	cluster := &merge.Cluster{Options: s.Options}
	if site.Config != nil {
		cluster.Names = site.Config.Hostnames()
	}
	if err := a.readCluster(cluster, read); err != nil {
		return nil, nil, err
	}
	return site, cluster, needHardware(cluster)
}

// needHardware fails if the input has only the output of `gresgen health`.
func needHardware(cluster *merge.Cluster) error {
	if !cluster.HasHardware() {
		return errors.New("the input has only answers from `gresgen health`; this needs those of `gresgen detect --format json`")
	}
	return nil
}

func (a *app) logSkipped(cluster *merge.Cluster) {
	const shown = 20
	lines, list := cluster.Skipped()
	if lines == 0 {
		return
	}
	a.log.Warn("skipped ", wording.Count(lines, "line"), " outside the nodes' records, such as:")
	for _, skipped := range list[:min(len(list), shown)] {
		a.log.Warn(skipped)
	}
	if len(list) > shown {
		a.log.Warn("and ", len(list)-shown, " more, which `gresgen merge --format json` lists")
	}
}

// badRecords sets the exit code if some records were unusable, and so are missing from the printed result.
func badRecords(cluster *merge.Cluster, printErr error) error {
	if printErr == nil && len(cluster.Problems) > 0 {
		return exitError{code: exitUsage}
	}
	return printErr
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
