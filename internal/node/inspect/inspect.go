// Package inspect joins a node's hardware with what its Slurm declares. Every command starts here.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/slurmconf"
)

// SiteSource reports what Slurm declares for a node: a [site.Source], or what a snapshot has recorded.
type SiteSource interface {
	Learn(context.Context, site.Query) (site.Site, error)
	// ControllerRelease is "" if the controller does not report it.
	ControllerRelease(context.Context) gres.Release
}

// Inspector looks at one machine.
type Inspector struct {
	Machine detect.Machine
	Options detect.Options
	Slurm   SiteSource
	// Last returns the node that the hook last published here, or nil. It may be nil itself.
	Last func() *gres.Node
}

// Request says what a caller needs from [Inspector.Look]. The zero value reads everything, as `gresgen detect` does.
type Request struct {
	Hardware detect.Extent
	Slurm    site.Query
	// AllowIndexShift accepts an exclude setting that shifts jobs' indexes, for a result that Slurm does not get.
	AllowIndexShift bool
	// AlwaysAskRelease asks the controller for its release whenever Links depend on it.
	// Otherwise it is asked only if the installed Slurm is new enough to work with a controller that sorts Links backwards.
	AlwaysAskRelease bool
	// SkipFragment leaves out Types, Cores and Links, for which a rank has no use.
	SkipFragment bool
}

// View is a finished node and where it came from.
type View struct {
	detect.Result
	Site site.Site
	// Hardware holds the node's findings that do not depend on Slurm's configuration.
	Hardware []gres.Finding

	detected, releaseAsked bool
}

// InputError is the user's mistake, rather than a failed detection.
type InputError struct{ Err error }

func (e InputError) Error() string { return e.Err.Error() }
func (e InputError) Unwrap() error { return e.Err }

// Look detects and consults Slurm at the same time. With an error, the view holds what could be found.
func (i Inspector) Look(ctx context.Context, r Request) (View, error) {
	return i.join(ctx, r, func(o detect.Options) (detect.Result, error) { return detect.Run(ctx, i.Machine, o) })
}

// Capture is Look, and also records a snapshot. The settings are not enforced, since they apply when the snapshot is replayed.
func (i Inspector) Capture(ctx context.Context) (s *snapshot.Snapshot, view View, err error) {
	view, err = i.join(ctx, Request{AllowIndexShift: true}, func(o detect.Options) (result detect.Result, err error) {
		s, result, err = snapshot.Capture(ctx, i.Machine, o)
		return result, err
	})
	s.Name = view.Node.Name
	s.Slurm = snapshot.SlurmRecord{Release: view.Node.SlurmRelease, Declared: view.Site.Declared, Findings: view.Site.Findings}
	return s, view, err
}

func (i Inspector) join(ctx context.Context, r Request, run func(detect.Options) (detect.Result, error)) (View, error) {
	var v View
	var last *gres.Node
	var siteErr error
	var wg sync.WaitGroup
	wg.Go(func() { v.Site, siteErr = i.Slurm.Learn(ctx, r.Slurm) })
	if i.Last != nil {
		wg.Go(func() { last = i.Last() })
	}
	result, err := run(i.Options.With(r.Hardware))
	wg.Wait()
	if !errors.Is(err, detect.ErrBlind) {
		result.Reselect(i.Options.Policy, v.Followed(), last)
	}
	v.Result, v.Hardware, v.detected = result, slices.Clone(result.Node.Findings), err == nil

	n := v.Node
	n.Name = v.Site.Name
	if !gres.IsNodeName(n.Name) && siteErr == nil {
		siteErr = fmt.Errorf("%q cannot be a Slurm node's name; give one with --node-name", n.Name)
	}
	if !r.SkipFragment {
		v.Follow(i.Options.Policy)
	}
	if i.linksNeedController(v, r) {
		i.AskRelease(ctx, &v)
	}
	switch {
	case siteErr != nil:
		return v, InputError{siteErr}
	case err == nil && v.Refusal != nil && !r.AllowIndexShift:
		return v, InputError{v.Refusal}
	}
	return v, err
}

// linksNeedController reports whether a controller that is newer than the installed Slurm would change the verdict on Links.
func (i Inspector) linksNeedController(v View, r Request) bool {
	installed := v.Node.SlurmRelease
	if r.Slurm.FilesOnly || installed.SortsLinksBackwards() || v.Node.Slurm.OmitLinks || !v.Node.LinksMislead() {
		return false
	}
	return r.AlwaysAskRelease || installed == "" || installed.MayServeUnderBackwardsLinks()
}

// AskRelease replaces the installed Slurm's release in a view by the controller's. It asks only once.
func (i Inspector) AskRelease(ctx context.Context, v *View) {
	if v.releaseAsked || v.Site.ControllersRelease || i.Options.Policy.SlurmRelease != "" {
		return
	}
	v.releaseAsked = true
	// A node is never newer than its controller, so a lower answer is a stale stored value.
	if release := i.Slurm.ControllerRelease(ctx); release != "" && release >= v.Site.Release {
		v.Site.Release, v.Site.ControllersRelease = release, true
		v.Follow(i.Options.Policy)
	}
}

// Followed is the declaration that the node follows, or nil.
func (v *View) Followed() *gres.Declared {
	if v.Site.Unfollowed {
		return nil
	}
	return v.Site.Declared
}

// Follow recomputes the node's Slurm configuration and findings from the view's site.
func (v *View) Follow(p gres.Policy) {
	n := v.Node
	n.SlurmRelease, n.Findings = v.Site.Release, append([]gres.Finding{}, slices.Concat(v.Hardware, v.Site.Findings)...)
	n.Follow(v.Followed(), p)
	if v.detected {
		for _, f := range slurmconf.CheckDeclared(n) {
			f.Severity = gres.Warning // The admin may be about to write that very line.
			n.Report(f)
		}
	}
}
