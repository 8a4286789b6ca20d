// Package check compares Slurm's files with a node's hardware, and chooses the fragment that does the least harm with those files.
package check

import (
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/slurmconf"
)

// Checker is one run of `gresgen check`.
type Checker struct {
	inspect.Inspector
	// GresConf is the file to check; "" is the one beside slurm.conf.
	GresConf string
	Dir      stored.Dir
	// Live is false for a snapshot, which is checked with the fragment that the hook would write for it, not with this machine's.
	Live bool
	Draining
}

// Run returns what is wrong with the node and its configuration.
func (c Checker) Run(ctx context.Context) (inspect.View, []gres.Finding, error) {
	view, err := c.Look(ctx, inspect.Request{
		Hardware: detect.Extent{SkipConfirmation: true}, Slurm: site.Query{PreferFiles: true},
		AllowIndexShift: true, AlwaysAskRelease: true,
	})
	if err != nil {
		return view, nil, err
	}
	if view.Site.FilesErr != nil {
		return view, nil, inspect.InputError{Err: view.Site.FilesErr}
	}
	devices := Live(c.Machine)
	var substitutes map[string]string
	if !c.Live {
		devices = Replayed(c.Machine, view.Node)
		best := Judge{View: view, Policy: c.Options.Policy, Devices: devices, Path: c.Dir.Fragment(), GresConf: c.GresConf}.Best(ctx)
		substitutes = map[string]string{c.Dir.Fragment(): best.Fragment}
	}
	conf, err := GresConf(view, c.GresConf, substitutes)
	if err != nil {
		return view, nil, inspect.InputError{Err: err}
	}
	findings, err := Files(ctx, devices, view, conf)
	if err == nil && dependsOnRelease(ctx, devices, view, conf, findings) {
		c.AskRelease(ctx, &view)
		findings, err = Files(ctx, devices, view, conf)
	}
	if c.Live && conf.Includes(c.Dir.Fragment()) {
		upgraded := Upgraded(c.Dir.Node(nil), view)
		ShareRemedy(findings, upgraded, c.Dir.Fragment())
		findings = append(findings, upgraded...)
	}
	if c.Drain {
		findings = append(findings, PowerSaving(view.Site.Settings(), []string{view.Node.Name},
			view.Node.SlurmRelease, c.Draining)...)
	}
	return view, append(Background(view, conf.Includes(c.Dir.Fragment())), findings...), err
}

// dependsOnRelease reports whether a controller newer than the installed Slurm would change the findings.
func dependsOnRelease(ctx context.Context, devices Devices, view inspect.View, conf *slurmconf.GresConf, findings []gres.Finding) bool {
	future := *view.Node
	future.SlurmRelease = "99.12"
	view.Node = &future
	later, _ := Files(ctx, devices, view, conf) // The same files have just been read.
	return !slices.EqualFunc(findings, later, func(a, b gres.Finding) bool { return a.Code == b.Code && a.Effect == b.Effect })
}

// Background returns the problems that are not in Slurm's files: hardware faults, which explain a count that is too low,
// and, if the fragment is used, problems with how it is made. It omits which GPUs gresgen would leave out, since the files decide that.
func Background(view inspect.View, fragmentUsed bool) []gres.Finding {
	findings := slices.DeleteFunc(slices.Clone(view.Hardware), func(f gres.Finding) bool {
		return f.Severity == gres.Info || codes.Table[f.Code].Class == codes.Choice
	})
	for _, f := range view.Node.Findings {
		aboutFragment := f.Code == codes.ShardsRaised || f.Code == codes.SlicesAsWhole
		if aboutFragment && fragmentUsed || f.Code == codes.ConfLeftover {
			findings = append(findings, f)
		}
	}
	if view.Site.Config == nil && (view.Site.Declared == nil || !view.Site.Declared.Listed) {
		findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.NoSlurm,
			Message: "without slurm.conf, Gres= and the declared sockets cannot be checked", Remedy: "name it with --slurm-conf"})
	}
	return findings
}
