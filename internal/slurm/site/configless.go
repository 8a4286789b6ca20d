package site

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/slurmconf"
)

// askConfigless learns the declaration from the best source that a configless node has:
// the controller's files, the controller's record of the node, slurmd's cached copy of the files, or what the hook last stored.
func (s Source) askConfigless(ctx context.Context, q Query) Site {
	a, err := s.askController(ctx)
	if err != nil && !s.isSetUp(err) {
		return s.fallBack(err)
	}
	if err != nil {
		if site, ok := s.fromCacheOrStored(ctx, "", err); ok {
			return site
		}
		if q.WaitForController && !errors.Is(err, scontrol.ErrNoSlurm) {
			a, err = s.awaitController(ctx, err)
		}
	}
	if err != nil {
		return s.fallBack(err)
	}
	site := s.fromAnswer(ctx, a, q)
	site.Release, site.ControllersRelease, site.SpoolDir = a.config.Release, a.config.Release != "", a.config.SlurmdSpoolDir
	return site
}

// answer is what the controller says. node.Name is "" if it does not know the node.
type answer struct {
	name   string
	config scontrol.Config
	node   scontrol.Node
}

func (s Source) askController(ctx context.Context) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	var a answer
	var configErr, err error
	var wg sync.WaitGroup
	wg.Go(func() { a.config, configErr = s.Controller().Config(ctx) })
	a.name, err = s.AskName(ctx)
	if err == nil {
		a.node, err = s.Controller().Node(ctx, a.name)
	}
	wg.Wait()
	if errors.Is(err, scontrol.ErrUnknownNode) {
		err = nil
	}
	return a, cmp.Or(err, configErr)
}

// awaitController retries as slurmd would, until shortly before ctx's deadline, to leave time for the remaining work.
func (s Source) awaitController(ctx context.Context, err error) (answer, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return answer{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-min(2*time.Second, time.Until(deadline)/5)))
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return answer{}, err
		case <-time.After(500 * time.Millisecond):
		}
		if a, err := s.askController(ctx); err == nil {
			return a, nil
		}
	}
}

func (s Source) fromAnswer(ctx context.Context, a answer, q Query) Site {
	spoolDir := a.config.SlurmdSpoolDir
	fresh := q.FetchFiles && s.fetchFiles(ctx, spoolDir)
	files, hasFiles := s.readCache(ctx, spoolDir)
	if fresh && hasFiles && files.Declared.Listed {
		return files
	}
	// Once a node has registered, the controller shows that registration in place of the declaration, even a refused one.
	if a.node.Is("INVALID_REG") {
		cause := errors.New("the node is invalid, so scontrol shows what slurmd last registered instead of what slurm.conf declares")
		if site, ok := s.fromCacheOrStored(ctx, spoolDir, cause); ok {
			return site
		}
		site := s.fallBack(cause)
		site.Name = a.name
		return site
	}
	site := Site{Name: a.name, Declared: &gres.Declared{Position: gres.Position{File: "controller"}, GresConfUnread: true}}
	slurmconf.SetParameters(site.Declared, a.config.SlurmdParameters, a.config.SlurmctldParameters)
	if d := site.Declared; a.node.Name != "" {
		d.Listed, d.Geometry, d.RealMemory, d.Gres = true, a.node.Geometry, a.node.RealMemory, a.node.Gres
	}
	if hasFiles {
		site.Config, site.Declared.AutoDetect = files.Config, files.Declared.AutoDetect
	}
	return site
}

func (s Source) readCache(ctx context.Context, spoolDir string) (site Site, ok bool) {
	site, _ = s.readFiles(ctx, s.cache(spoolDir)) // Only a file that the user named gives an error.
	if site.Config == nil {
		return site, false
	}
	site.Declared.GresConfUnread = true // The controller's gres.conf may have changed by the time slurmd fetches it.
	return site, true
}

// fromCacheOrStored returns the declaration that slurmd cached or the hook stored. cause is why the controller's is unavailable.
func (s Source) fromCacheOrStored(ctx context.Context, spoolDir string, cause error) (Site, bool) {
	site, ok := s.readCache(ctx, spoolDir)
	if !ok {
		return s.remembered(cause)
	}
	site.Findings = append(site.Findings, staleSourceWarning(cause, "slurmd's copy of slurm.conf"))
	if last := s.LastKnown(); last != nil && last.ControllersRelease {
		site.Release, site.ControllersRelease = last.Node.SlurmRelease, true
	}
	return site, true
}

// AskName returns the controller's name for this machine, or else its host name.
func (s Source) AskName(ctx context.Context) (string, error) {
	if s.Name != "" {
		return s.Name, nil
	}
	alias, err := s.Controller().Alias(ctx)
	if !gres.IsNodeName(alias) {
		alias = s.Hardware().Name
	}
	return alias, err
}
