// Package inspect joins a node's hardware with what its Slurm declares. Every command starts here.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/snapshot"
	"github.com/gresgen/gresgen/slurmconf"
)

// Inspector looks at one machine.
type Inspector struct {
	Machine detect.Machine
	Options detect.Options
	Learn   func(context.Context) (site.Site, error)
}

// Replay returns an inspector of a snapshot, which consults no Slurm.
func Replay(s *snapshot.Snapshot, o detect.Options) Inspector {
	return Inspector{s.Machine(), o, func(context.Context) (site.Site, error) {
		return site.Site{Name: s.Name, Declared: s.Slurm.Declared, Findings: s.Slurm.Findings}, nil
	}}
}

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
func (i Inspector) Look(ctx context.Context) (View, error) {
	return i.join(ctx, func() (detect.Result, error) { return detect.Run(ctx, i.Machine, i.Options) })
}

// Capture is Look, recorded.
func (i Inspector) Capture(ctx context.Context) (s *snapshot.Snapshot, view View, err error) {
	view, err = i.join(ctx, func() (result detect.Result, err error) {
		s, result, err = snapshot.Capture(ctx, i.Machine, i.Options)
		return result, err
	})
	s.Name, s.Slurm = view.Node.Name, snapshot.Slurm{Declared: view.Site.Declared, Findings: view.Site.Findings}
	return s, view, err
}

func (i Inspector) join(ctx context.Context, run func() (detect.Result, error)) (View, error) {
	var v View
	learnt := make(chan error, 1)
	go func() {
		var err error
		v.Site, err = i.Learn(ctx)
		learnt <- err
	}()
	result, err := run()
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
	var refusal *gres.ExclusionError
	switch {
	case siteErr != nil:
		return v, InputError{siteErr}
	case errors.As(err, &refusal):
		return v, InputError{err}
	}
	return v, err
}
