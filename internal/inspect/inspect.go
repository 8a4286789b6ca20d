// Package inspect joins a node's hardware with what its Slurm declares. Every command starts here.
package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/snapshot"
	"github.com/gresgen/gresgen/slurmconf"
)

// Slurm tells what a node's Slurm declares: a [site.Slurm], or what a snapshot has recorded.
type Slurm interface {
	Learn(context.Context, site.Inquiry) (site.Site, error)
}

// Inspector looks at one machine.
type Inspector struct {
	Machine detect.Machine
	Options detect.Options
	Slurm   Slurm
}

// Kind is a kind of look.
type Kind struct {
	depth   detect.Depth
	inquiry site.Inquiry
	// lenient accepts an exclude setting that shifts jobs' indexes, for a look whose result Slurm does not get.
	lenient bool
}

// The kinds of look.
var (
	// Show is for detect and topo.
	Show = Kind{depth: detect.Usual, inquiry: site.Usual}
	// Publish is for the hook.
	Publish = Kind{depth: detect.Usual, inquiry: site.Usual}
	// Accept is for the record of expected GPUs.
	Accept = Kind{depth: detect.Unconfirmed, inquiry: site.Usual}
	// Check is for judging Slurm's files.
	Check = Kind{depth: detect.Unconfirmed, inquiry: site.FilesFirst, lenient: true}
	// Diagnose is for doctor.
	Diagnose = Kind{depth: detect.EveryLibrary, inquiry: site.FilesFirst}
	// InJob is for verify.
	InJob = Kind{depth: detect.GPUsOnly, inquiry: site.FilesOnly, lenient: true}

	// A snapshot is lenient because the policy is applied when it is replayed.
	capture = Kind{depth: detect.Usual, inquiry: site.Usual, lenient: true}
)

// View is a finished node and where it came from.
type View struct {
	detect.Result
	Site site.Site
	// Hardware holds the node's findings that owe nothing to Slurm's configuration.
	Hardware []gres.Finding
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
	s.Name, s.Slurm = view.Node.Name, snapshot.Slurm{Declared: view.Site.Declared, Findings: view.Site.Findings}
	return s, view, err
}

func (i Inspector) join(ctx context.Context, kind Kind, run func(detect.Options) (detect.Result, error)) (View, error) {
	var v View
	learnt := make(chan error, 1)
	go func() {
		var err error
		v.Site, err = i.Slurm.Learn(ctx, kind.inquiry)
		learnt <- err
	}()
	result, err := run(i.Options.At(kind.depth))
	siteErr := <-learnt
	v.Result, v.Hardware = result, slices.Clone(result.Node.Findings)

	n := v.Node
	n.Name = v.Site.Name
	if !gres.IsNodeName(n.Name) && siteErr == nil {
		siteErr = fmt.Errorf("%q cannot be a Slurm node's name; give one with --node-name", n.Name)
	}
	n.Findings = append(n.Findings, v.Site.Findings...)
	n.Follow(v.Site.Declared, i.Options.Policy)
	if err == nil {
		for _, f := range slurmconf.CheckDeclared(n) {
			f.Severity = gres.Warning // The admin may be about to write that very line.
			n.Report(f)
		}
	}
	switch {
	case siteErr != nil:
		return v, InputError{siteErr}
	case err == nil && v.Refusal != nil && !kind.lenient:
		return v, InputError{v.Refusal}
	}
	return v, err
}
