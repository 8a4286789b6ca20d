// Package doctor walks from the PCI bus to Slurm, and sorts the findings by the step at which they arise.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/check"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/internal/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// Step is one link of the chain.
type Step struct {
	Name     codes.Step     `json:"name"`
	Summary  string         `json:"summary"`
	Findings []gres.Finding `json:"findings,omitempty"`
}

func (s *Step) report(severity gres.Severity, code, message, remedy string) {
	s.Findings = append(s.Findings, gres.Finding{Severity: severity, Code: code, Message: wording.Printable(message), Remedy: remedy})
}

// Doctor examines one node.
type Doctor struct {
	inspect.Inspector
	// Live is false for a snapshot, whose host is not at hand.
	Live    bool
	Dir     rundir.Dir
	Control scontrol.Client
}

// Examine returns the steps in order. failure is the error that came with the view, or nil.
func (d Doctor) Examine(ctx context.Context, v inspect.View, failure error) []Step {
	n := v.Node
	all := n.All()
	steps := []Step{{Name: codes.StepBus, Summary: describeBus(all)}}
	if len(all) > 0 {
		steps = append(steps, Step{Name: codes.StepDriver, Summary: describeDrivers(n.Drivers)})
		if slices.ContainsFunc(all, isAMD) {
			steps = append(steps, Step{Name: codes.StepKFD, Summary: wording.Count(countFiles(all, gres.AMD), "GPU node")})
		}
		steps = append(steps, d.deviceFiles(n), Step{Name: codes.StepLibraries, Summary: describeLibraries(n.Libraries)})
	}
	steps = append(steps, Step{Name: codes.StepGPUs, Summary: cmp.Or(gres.Resources(n.Slurm.Gres), "none for Slurm")})
	if failure != nil {
		steps[len(steps)-1].report(gres.Error, codes.DetectionFailed, failure.Error(), "mend what is named above")
	}
	for _, f := range v.Hardware {
		facts := codes.Table[f.Code]
		// detect only warns of these, since it still has a result.
		if f.Severity == gres.Warning && (facts.Class == codes.Failure || facts.Class == codes.Optional) {
			f.Severity = gres.Error
		}
		i := slices.IndexFunc(steps, func(s Step) bool { return s.Name == facts.Step })
		if i < 0 {
			i = len(steps) - 1
		}
		steps[i].Findings = append(steps[i].Findings, f)
	}
	if !d.Live || len(all) == 0 && v.Site.Config == nil {
		return steps
	}
	d.AskRelease(ctx, &v)
	conf, confErr := check.GresConf(v, "", nil)
	if slices.ContainsFunc(all, isAMD) {
		steps = append(steps, d.slurmPlugin(conf), mutexFiles())
	}
	steps = append(steps, d.hookStep(conf), d.fragment(ctx, v, conf, confErr, failure == nil))
	return append(steps, d.slurm(ctx, v, conf))
}

func isAMD(g gres.GPU) bool { return g.Vendor == gres.AMD }

func countFiles(gpus []gres.GPU, vendor gres.Vendor) int {
	count := 0
	for _, g := range gpus {
		if g.Vendor == vendor && g.Files != nil {
			count++
		}
	}
	return count
}

func describeBus(all []gres.GPU) string {
	var models []string
	for _, pci := range gres.Addresses(all) {
		models = append(models, gres.At(all, pci)[0].Model)
	}
	return cmp.Or(wording.Tally(models), "no AMD or NVIDIA GPU")
}

func describeDrivers(drivers []gres.Driver) string {
	var parts []string
	for _, d := range drivers {
		parts = append(parts, d.String())
	}
	return cmp.Or(strings.Join(parts, ", "), "none loaded")
}

func describeLibraries(libraries []gres.Library) string {
	var parts []string
	for _, l := range libraries {
		parts = append(parts, l.String())
	}
	return cmp.Or(strings.Join(parts, "; "), "not asked")
}
