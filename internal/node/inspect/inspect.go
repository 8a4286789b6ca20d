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

// Slurm tells what a node's Slurm declares: a [site.Slurm], or what a snapshot has recorded.
type Slurm interface {
	Learn(context.Context, site.Inquiry) (site.Site, error)
	// ControllerRelease is "" if the controller does not tell.
	ControllerRelease(context.Context) gres.Release
}

// Inspector looks at one machine.
type Inspector struct {
	Machine detect.Machine
	Options detect.Options
	Slurm   Slurm
	// Last returns the node that the hook last published here, or nil. It may be nil itself.
	Last func() *gres.Node
}

// Kind is a kind of look.
type Kind struct {
	depth   detect.Depth
	inquiry site.Inquiry
	// lenient accepts an exclude setting that shifts jobs' indexes, for a look whose result Slurm does not get.
	lenient bool
	// thorough asks the controller for its release whenever Links depend on it, and not only when it can have changed them.
	thorough bool
}

// The kinds of look.
var (
	// Show is for detect and topo.
	Show = Kind{depth: detect.Usual, inquiry: site.Usual}
	// Publish is for the hook.
	Publish = Kind{depth: detect.Usual, inquiry: site.Patiently, thorough: true}
	// PublishNothing is for the hook on a node without GPUs, which has no reason to wait for the controller.
	PublishNothing = Kind{depth: detect.Usual, inquiry: site.BeforeSlurmd}
	// Accept is for the record of expected GPUs.
	Accept = Kind{depth: detect.Unconfirmed, inquiry: site.Usual}
	// Check is for judging Slurm's files.
	Check = Kind{depth: detect.Unconfirmed, inquiry: site.FilesFirst, lenient: true, thorough: true}
	// Diagnose is for doctor.
	Diagnose = Kind{depth: detect.EveryLibrary, inquiry: site.FilesFirst}
	// InJob is for verify.
	InJob = Kind{depth: detect.Unconfirmed, inquiry: site.FilesOnly, lenient: true}
	// Bind is for bind and exec, which load no library.
	Bind = Kind{depth: detect.Placing, inquiry: site.FilesOnly, lenient: true}
	// BindReplayed is Bind with what the libraries told a snapshot.
	BindReplayed = InJob

	// A snapshot is lenient because the policy is applied when it is replayed.
	capture = Kind{depth: detect.Usual, inquiry: site.Usual, lenient: true}
)

// View is a finished node and where it came from.
type View struct {
	detect.Result
	Site site.Site
	// Hardware holds the node's findings that owe nothing to Slurm's configuration.
	Hardware []gres.Finding

	detected, releaseAsked bool
}

// InputError is a mistake of the user's, as opposed to a failure to detect.
type InputError struct{ Err error }

func (e InputError) Error() string { return e.Err.Error() }
func (e InputError) Unwrap() error { return e.Err }

// Look detects and consults Slurm at the same time. With an error, the view holds what could be found.
func (i Inspector) Look(ctx context.Context, kind Kind) (View, error) {
	return i.join(ctx, kind, func(o detect.Options) (detect.Result, error) { return detect.Run(ctx, i.Machine, o) })
}

// Capture is Look, recorded.
func (i Inspector) Capture(ctx context.Context) (s *snapshot.Snapshot, view View, err error) {
	view, err = i.join(ctx, capture, func(o detect.Options) (result detect.Result, err error) {
		s, result, err = snapshot.Capture(ctx, i.Machine, o)
		return result, err
	})
	s.Name, s.Slurm = view.Node.Name, snapshot.Slurm{Release: view.Node.SlurmRelease, Declared: view.Site.Declared, Findings: view.Site.Findings}
	return s, view, err
}

func (i Inspector) join(ctx context.Context, kind Kind, run func(detect.Options) (detect.Result, error)) (View, error) {
	var v View
	var last *gres.Node
	var siteErr error
	var wg sync.WaitGroup
	wg.Go(func() { v.Site, siteErr = i.Slurm.Learn(ctx, kind.inquiry) })
	if i.Last != nil {
		wg.Go(func() { last = i.Last() })
	}
	result, err := run(i.Options.At(kind.depth))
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
	if kind.depth != detect.Placing { // A rank has no use for Types, Cores or Links.
		v.Follow(i.Options.Policy)
	}
	if i.linksNeedController(v, kind) {
		i.AskRelease(ctx, &v)
	}
	switch {
	case siteErr != nil:
		return v, InputError{siteErr}
	case err == nil && v.Refusal != nil && !kind.lenient:
		return v, InputError{v.Refusal}
	}
	return v, err
}

// linksNeedController reports whether a controller that is newer than the installed Slurm would change the verdict on Links.
func (i Inspector) linksNeedController(v View, kind Kind) bool {
	installed := v.Node.SlurmRelease
	if kind.inquiry == site.FilesOnly || installed.SortsLinksBackwards() || v.Node.Slurm.OmitLinks || !v.Node.LinksMislead() {
		return false
	}
	return kind.thorough || installed == "" || installed.MayServeUnderBackwardsLinks()
}

// AskRelease replaces the installed Slurm's release in a view by the controller's. It asks only once.
func (i Inspector) AskRelease(ctx context.Context, v *View) {
	if v.releaseAsked || v.Site.ControllersRelease || i.Options.Policy.SlurmRelease != "" {
		return
	}
	v.releaseAsked = true
	// A node is never newer than its controller, so a lower answer is an outdated memory.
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

// Follow fits the view's node to its site afresh.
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
