// Package doctor walks from the PCI bus to Slurm, and sorts the findings by the step at which they arise.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// Step is one line of the report, with its findings.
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
	// Live is false for a snapshot, for which only the hardware's steps can be run.
	Live    bool
	Dir     stored.Dir
	Health  *health.Monitor
	Control scontrol.Client
	Outputs Outputs
}

// Report is all that the doctor has found.
type Report struct {
	Steps []Step `json:"steps"`
	// SetUp is empty for a snapshot, and on a machine with neither GPUs nor Slurm.
	SetUp []Part `json:"setup"`
}

// Findings returns those of all steps.
func (r Report) Findings() []gres.Finding {
	findings := []gres.Finding{}
	for _, step := range r.Steps {
		findings = append(findings, step.Findings...)
	}
	return findings
}

// Examine goes through the steps in order. failure is the error that came with the view, or nil.
func (d Doctor) Examine(ctx context.Context, v inspect.View, failure error) Report {
	steps, parts := d.hardwareSteps(v.Node, failure), []Part{}
	if d.Live && (len(v.Node.All()) > 0 || v.Site.Config != nil) {
		d.AskRelease(ctx, &v)
		conf, confErr := check.GresConf(v, "", nil)
		report := d.Health.Examine(ctx)
		steps = append(steps, d.health(ctx, v, report))
		if hasAMD(v.Node) {
			steps = append(steps, d.slurmPlugin(conf), mutexFiles())
		}
		hook, fragment := d.hookStep(conf), d.fragment(ctx, v, conf, confErr, failure == nil)
		var setUp Step
		setUp, parts = d.setUp(ctx, v, d.byHand(conf), slices.Concat(hook.Findings, fragment.Findings))
		steps = append(steps, hook, fragment, d.slurm(ctx, v, conf, report.Status), setUp)
	}
	for _, f := range v.Node.Findings {
		place(steps, f)
	}
	return Report{steps, parts}
}

func (d Doctor) hardwareSteps(n *gres.Node, failure error) []Step {
	all := n.All()
	steps := []Step{{Name: codes.StepBus, Summary: describeBus(all)}}
	if len(all) > 0 {
		steps = append(steps, Step{Name: codes.StepDriver, Summary: describeDrivers(n.Drivers)})
		if hasAMD(n) {
			steps = append(steps, Step{Name: codes.StepKFD, Summary: wording.Count(countFiles(all, gres.AMD), "GPU node")})
		}
		steps = append(steps, d.deviceFiles(n), Step{Name: codes.StepLibraries, Summary: describeLibraries(n.Libraries)})
	}
	gpus := Step{Name: codes.StepGPUs, Summary: cmp.Or(gres.Resources(n.Slurm.Gres), "none for Slurm")}
	declared := gres.Total(cmp.Or(n.Declared, &gres.Declared{}).Gres, "gpu")
	switch {
	case failure != nil:
		gpus.report(gres.Error, codes.DetectionFailed, failure.Error(), "fix the problems above")
	case len(n.GPUs) < declared:
		gpus.report(gres.Error, codes.GPUCount,
			fmt.Sprintf("the node has %s, but %d are declared", wording.Count(len(n.GPUs), "GPU"), declared),
			"fix the problems above; if there are none, look for the missing GPUs with `lspci`")
	}
	return append(steps, gpus)
}

// health adds what a health pass finds beyond detection.
func (d Doctor) health(ctx context.Context, v inspect.View, r health.Report) Step {
	step := Step{Name: codes.StepHealth, Summary: r.Presence()}
	for _, f := range r.Findings {
		isSame := func(other gres.Finding) bool { return other.Code == f.Code && other.Device == f.Device }
		known := slices.ContainsFunc(v.Node.Findings, isSame)
		// The previous step has reported the first two, and the phase's own finding says what the others do.
		isSaid := f.Code == codes.GPUCount || f.Code == codes.DetectionFailed ||
			r.Status.Phase == phase.Barred && (f.Code == codes.UndrainWaits || f.Code == codes.Recovery)
		if !known && !isSaid {
			step.Findings = append(step.Findings, f)
		}
	}
	if s := r.Status; s.Phase != phase.InService {
		step.Summary += "; " + string(s.Phase) + " since " + wording.Time(s.Since)
		if s.Phase == phase.Barred {
			step.report(gres.Error, codes.Barred, "only a person brings the node back, because "+s.Why, s.Next)
		}
	}
	d.checkRecovery(ctx, &step)
	return step
}

// place adds one of detection's findings to its step, unless that step has already reported the same code.
func place(steps []Step, f gres.Finding) {
	facts := codes.Table[f.Code]
	// detect only warns of these, since it still has a result.
	if f.Severity == gres.Warning && (facts.Class == codes.Failure || facts.Class == codes.Optional) {
		f.Severity = gres.Error
	}
	named := func(name codes.Step) int { return slices.IndexFunc(steps, func(s Step) bool { return s.Name == name }) }
	i := named(facts.Step)
	if i < 0 {
		i = named(codes.StepGPUs)
	}
	sameCode := func(other gres.Finding) bool { return other.Code == f.Code }
	said := facts.Step == codes.StepSlurm && slices.ContainsFunc(steps[i].Findings, sameCode)
	if !said && f.Code != codes.NoSlurm {
		steps[i].Findings = append(steps[i].Findings, f)
	}
}

// hasAMD reports whether the steps for AMD's software apply.
func hasAMD(n *gres.Node) bool {
	return slices.ContainsFunc(n.All(), func(g gres.GPU) bool { return g.Vendor == gres.AMD })
}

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
	return cmp.Or(wording.Tally(models), "no GPU")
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
