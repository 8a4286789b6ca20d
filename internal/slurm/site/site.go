// Package site finds out what the local Slurm has declared for this node.
package site

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/slurmconf"
)

// Site is what Slurm's configuration says about the node.
type Site struct {
	Name string
	// Declared is nil if there is no Slurm to consult; Config is nil if no file was read.
	Declared *gres.Declared
	Config   *slurmconf.Config
	ConfPath string
	// GresConf is the file beside Config, or nil if it could not be read.
	GresConf *slurmconf.GresConf
	Findings []gres.Finding
	// Unknown is set if there is a Slurm, but what it declares could not be found out.
	Unknown bool
	// FilesErr is set if there is a slurm.conf that could not be read.
	FilesErr error
	// Unfollowed is set if the fragment is to ignore Declared. It is still judged against it.
	Unfollowed bool

	// Release is the controller's if ControllersRelease is set, and else that of the installed Slurm.
	Release            gres.Release
	ControllersRelease bool
	// SpoolDir is SlurmdSpoolDir, if a configless node has found it out.
	SpoolDir string
}

// Hardware returns a site that consults no Slurm.
func (s Source) Hardware() Site { return Site{Name: cmp.Or(s.Name, shortHostname())} }

// Query says how to learn what Slurm declares. The zero value reads the local files or, without any, asks the controller.
type Query struct {
	// FilesOnly runs no program, so that a thousand nodes or tasks do not flood the controller.
	FilesOnly bool
	// SkipGresConf makes FilesOnly read slurm.conf alone.
	SkipGresConf bool
	// PreferFiles reads a running configless slurmd's files instead of asking the controller, even with follow_slurm = no.
	PreferFiles bool
	// FetchFiles has a configless node fetch the files that slurmd is about to get.
	FetchFiles bool
	// WaitForController keeps retrying if there is no other source for the declaration.
	WaitForController bool
}

// Learn finds out what Slurm declares. It fails only if a slurm.conf that the user named is unreadable.
func (s Source) Learn(ctx context.Context, q Query) (Site, error) {
	if q.FilesOnly {
		s.skipGresConf = q.SkipGresConf
		return s.readFiles(ctx, cmp.Or(s.Conf, firstFile(runningCache)))
	}
	installed := make(chan gres.Release, 1)
	go func() { installed <- s.installedRelease(ctx) }()
	site, err := s.declaration(ctx, q)
	site.Release = cmp.Or(site.Release, <-installed)
	if s.leftover != "" && os.Getenv("SLURM_CONF") != runningCache {
		site.Findings = append(site.Findings, gres.Finding{Severity: gres.Warning, Code: codes.ConfLeftover,
			Position: gres.Position{File: s.leftover},
			Message:  "slurmd and gresgen ignore this file because of --conf-server, but scontrol and srun on this node use it",
			Remedy:   "remove the file"})
	}
	return site, err
}

func (s Source) declaration(ctx context.Context, q Query) (Site, error) {
	switch {
	case s.Unfollowed && !q.PreferFiles && !q.FetchFiles:
		return s.Hardware(), nil
	case s.Unfollowed && !q.PreferFiles:
		site, _ := s.readFiles(ctx, cmp.Or(s.Conf, s.cache(""))) // The files only serve to judge the fragment.
		site.Unfollowed, site.Unknown, site.Findings = true, false, nil
		return site, nil
	case s.Conf != "":
		return s.readFiles(ctx, s.Conf)
	case q.PreferFiles && firstFile(runningCache) != "":
		return s.readFiles(ctx, runningCache)
	}
	return s.askConfigless(ctx, q), nil
}

// ControllerRelease asks the controller for its release. Without an answer, it returns the last one that the hook knew, or "".
func (s Source) ControllerRelease(ctx context.Context) gres.Release {
	if s.Unfollowed || s.Conf == "" && firstFile(runningCache) == "" { // A configless node has asked already.
		return ""
	}
	if config, err := s.Controller().Config(ctx); err == nil {
		return config.Release
	}
	if last := s.LastKnown(); last != nil && last.ControllersRelease {
		return last.Node.SlurmRelease
	}
	return ""
}

func (s Source) fallBack(cause error) Site {
	site := s.Hardware()
	f := gres.Finding{Severity: gres.Info, Code: codes.NoSlurm, Message: cause.Error() + "; using only the detected hardware"}
	if s.isSetUp(cause) {
		f.Severity, f.Code = gres.Warning, codes.SlurmUnreachable
		f.Message = "cannot find out what Slurm declares (" + cause.Error() + "); using only the detected hardware"
		f.Remedy = "restart slurmd once Slurm answers; to get the right GPU types without Slurm, list them under [types] in the settings"
		site.Declared, site.Unknown = &gres.Declared{GresConfUnread: true}, true
	}
	site.Findings = []gres.Finding{f}
	return site
}

// isSetUp reports whether this machine has a Slurm that failed, rather than no Slurm at all.
func (s Source) isSetUp(failure error) bool {
	return s.Conf != "" || s.Control.Server != "" || !errors.Is(failure, scontrol.ErrNoSlurm)
}
