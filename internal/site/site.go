// Package site finds out what the local Slurm has declared for this node.
package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/scontrol"
	"github.com/gresgen/gresgen/slurmconf"
)

// cachedConf is where a running configless slurmd keeps the controller's files.
const cachedConf = "/run/slurm/conf/slurm.conf"

// Slurm is where this node's slurmd gets its configuration.
type Slurm struct {
	// Conf is the local slurm.conf, or "" on a configless node.
	Conf string
	// Name is the node's name, if a flag, a setting or `slurmd -N` gives it.
	Name    string
	Control scontrol.Client
	// Unfollowed is set by follow_slurm = no.
	Unfollowed bool
	// explicit is set if the user named Conf, which then must be readable.
	explicit bool
}

// Locate looks in the order that slurmd does. conf and name, which may be "", come first.
func Locate(conf, name string, control scontrol.Client) Slurm {
	options := slurmdOptions()
	s := Slurm{Conf: conf, Name: cmp.Or(name, options.name), Control: control, explicit: conf != ""}
	if !s.explicit && options.server == "" {
		s.Conf = cmp.Or(options.conf, os.Getenv("SLURM_CONF"), firstFile("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf"))
	}
	s.Control.Conf, s.Control.Server = s.Conf, options.server
	return s
}

func firstFile(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Files returns the slurm.conf that slurmd uses, be it local or cached, or "".
func (s Slurm) Files() string { return cmp.Or(s.Conf, firstFile(cachedConf)) }

// Site is the node as Slurm has it.
type Site struct {
	Name string
	// Declared is nil if Slurm could not be consulted; Config is nil if no file was read.
	Declared *gres.Declared
	Config   *slurmconf.Config
	Findings []gres.Finding
	// FilesErr is set if there is a slurm.conf that could not be read.
	FilesErr error
}

// Hardware returns a site that consults no Slurm.
func (s Slurm) Hardware() Site {
	short, _, _ := strings.Cut(hostname(), ".")
	return Site{Name: cmp.Or(s.Name, short)}
}

func hostname() string {
	name, _ := os.Hostname() // An empty name is refused later, with the remedy.
	return name
}

// Inquiry is how far a command goes to learn what Slurm declares.
type Inquiry int

// The inquiries.
const (
	// Usual reads the local files or, without any, asks the controller.
	Usual Inquiry = iota
	// FilesOnly runs no program, so that a thousand nodes or tasks do not flood the controller.
	FilesOnly
	// FilesFirst also takes a configless slurmd's copy of the files, and holds whatever follow_slurm says.
	FilesFirst
)

// Learn finds out what Slurm declares. It fails only if a slurm.conf that the user named is unreadable.
func (s Slurm) Learn(ctx context.Context, inquiry Inquiry) (Site, error) {
	switch {
	case inquiry == Usual && s.Unfollowed:
		return s.Hardware(), nil
	case s.Conf != "" || inquiry == FilesOnly || inquiry == FilesFirst && s.Files() != "":
		return s.readFiles(ctx)
	}
	return s.askController(ctx), nil
}

func (s Slurm) readFiles(ctx context.Context) (Site, error) {
	if s.Files() == "" {
		return s.Hardware(), nil
	}
	type outcome struct {
		site Site
		err  error
	}
	done := make(chan outcome, 1)
	go func() {
		site, err := s.read()
		done <- outcome{site, err}
	}()
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done(): // The files are often on a network file system.
		return s.unreadable(fmt.Errorf("%s: timed out", s.Files())), nil
	}
	if o.err != nil && !s.explicit {
		return s.unreadable(o.err), nil
	}
	return o.site, o.err
}

func (s Slurm) read() (Site, error) {
	site := s.Hardware()
	config, err := slurmconf.ReadConfig(s.Files())
	if err != nil {
		return site, err
	}
	site.Config, site.Name = config, cmp.Or(s.Name, config.NodeName(hostname()), site.Name)
	site.Declared = config.Declared(site.Name)
	for _, problem := range config.Problems() {
		problem.Severity = gres.Warning
		site.Findings = append(site.Findings, problem)
	}
	conf, err := slurmconf.ReadGresConf(config.Beside("gres.conf"), site.Name, nil)
	if err != nil {
		site.Declared.GresConfUnread = !errors.Is(err, fs.ErrNotExist)
	} else if mode, nodeLevel := conf.AutoDetect(); nodeLevel {
		site.Declared.AutoDetect = mode
	}
	return site, nil
}

func (s Slurm) askController(ctx context.Context) Site {
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	site := s.Hardware()
	var parameters string
	var parametersErr error
	var wg sync.WaitGroup
	wg.Go(func() { parameters, parametersErr = s.Control.SlurmdParameters(ctx) })
	name, err := s.AskName(ctx)
	var node scontrol.Node
	site.Name = name
	if err == nil {
		node, err = s.Control.Node(ctx, name)
	}
	wg.Wait()
	unknown := errors.Is(err, scontrol.ErrUnknownNode)
	if unknown {
		err = nil
	}
	err = cmp.Or(err, parametersErr)
	if err != nil {
		return s.fallBack(err)
	}
	// The controller does not hand out gres.conf to anyone but slurmd.
	site.Declared = &gres.Declared{Position: gres.Position{File: "controller"}, SocketUnit: slurmconf.SocketUnit(parameters), GresConfUnread: true}
	if !unknown {
		d := site.Declared
		d.Listed, d.Geometry, d.RealMemory, d.Gres = true, node.Geometry, node.RealMemory, node.Gres
	}
	return site
}

// AskName returns the controller's name for this machine, or else its host name.
func (s Slurm) AskName(ctx context.Context) (string, error) {
	if s.Name != "" {
		return s.Name, nil
	}
	alias, err := s.Control.Alias(ctx)
	if !gres.IsNodeName(alias) {
		alias = s.Hardware().Name
	}
	return alias, err
}

func (s Slurm) fallBack(cause error) Site {
	site := s.Hardware()
	f := gres.Finding{Severity: gres.Info, Code: codes.NoSlurm, Message: cause.Error() + "; going by the hardware alone"}
	if configured := s.Conf != "" || s.Control.Server != "" || os.Getenv("SLURM_CONF_SERVER") != ""; configured || !errors.Is(cause, scontrol.ErrNoSlurm) {
		f.Severity, f.Code = gres.Warning, codes.SlurmUnreachable
		f.Message = "cannot learn what Slurm declares (" + cause.Error() + "); going by the hardware alone"
		f.Remedy = "restart slurmd once Slurm answers; names under [types] in the settings hold without it"
		site.Declared = &gres.Declared{GresConfUnread: true}
	}
	site.Findings = slices.Concat(site.Findings, []gres.Finding{f})
	return site
}

func (s Slurm) unreadable(cause error) Site {
	site := s.fallBack(cause)
	site.FilesErr = cause
	return site
}
