// Package check holds Slurm's files against a node.
package check

import (
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/slurmconf"
)

// Checker is one run of `gresgen check`.
type Checker struct {
	inspect.Inspector
	// GresConf is the file to check; "" is the one beside slurm.conf.
	GresConf string
	Dir      rundir.Dir
	// Live is false for a snapshot, whose own fragment then stands in for this machine's.
	Live bool
}

// Run returns what is wrong with the node and its configuration.
func (c Checker) Run(ctx context.Context) (inspect.View, []gres.Finding, error) {
	view, err := c.Look(ctx, inspect.Check)
	if err != nil {
		return view, nil, err
	}
	if view.Site.FilesErr != nil {
		return view, nil, inspect.InputError{Err: view.Site.FilesErr}
	}
	var substitutes map[string]string
	if !c.Live {
		substitutes = map[string]string{c.Dir.Fragment(): slurmconf.Fragment(view.Node)}
	}
	conf, err := GresConf(view, c.GresConf, substitutes)
	if err != nil {
		return view, nil, inspect.InputError{Err: err}
	}
	findings, err := Files(ctx, c.Machine, view, conf)
	return view, append(background(view), findings...), err
}

// background returns what is wrong with the hardware, which explains a count that is too low.
// Our own choice of GPUs is left out, since the file makes its own.
func background(view inspect.View) []gres.Finding {
	findings := slices.DeleteFunc(slices.Clone(view.Hardware), func(f gres.Finding) bool {
		return f.Severity == gres.Info || codes.Table[f.Code].Class == codes.Choice
	})
	if view.Site.Config == nil && (view.Site.Declared == nil || !view.Site.Declared.Listed) {
		findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.NoSlurm,
			Message: "without slurm.conf, Gres= and the declared sockets are unchecked", Remedy: "name it with --slurm-conf"})
	}
	return findings
}
