// Package doctor walks from the PCI bus to Slurm, and sorts the findings by the step at which they arise.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/scontrol"
	"github.com/gresgen/gresgen/internal/text"
)

// Step is one link of the chain.
type Step struct {
	Name     string         `json:"name"`
	Summary  string         `json:"summary"`
	Findings []gres.Finding `json:"findings,omitempty"`
}

func (s *Step) report(severity gres.Severity, code, message, remedy string) {
	s.Findings = append(s.Findings, gres.Finding{Severity: severity, Code: code, Message: text.Printable(message), Remedy: remedy})
}

// Doctor examines one node.
type Doctor struct {
	inspect.Inspector
	// Live is false for a snapshot, whose host is not at hand.
	Live     bool
	Fragment string // its path
	Control  scontrol.Client
}

// stepOf places detection's findings. Those of the libraries go by their prefix, and the rest belong to "GPUs".
var stepOf = map[string]string{
	"gpu-lost": "bus", "no-driver": "driver", "other-driver": "driver", "not-in-driver": "driver", "reset-required": "driver",
	"no-kfd-node": "KFD", "partitions-missing": "KFD", "no-device-file": "device files",
}

// costGPUs are warnings to `detect`, which still has a result, and failures here.
var costGPUs = []string{"no-driver", "no-kfd-node", "not-in-driver", "no-device-file", "library-mismatch"}

// Examine returns the steps in order. failure is the error that came with the view, or nil.
func (d Doctor) Examine(ctx context.Context, v inspect.View, failure error) []Step {
	n := v.Node
	all := n.All()
	steps := []Step{{Name: "bus", Summary: describeBus(all)}}
	if len(all) > 0 {
		steps = append(steps, Step{Name: "driver", Summary: describeDrivers(n.Drivers)})
		if slices.ContainsFunc(all, isAMD) {
			steps = append(steps, Step{Name: "KFD", Summary: text.Count(countFiles(all, gres.AMD), "GPU node")})
		}
		steps = append(steps, d.deviceFiles(n), Step{Name: "libraries", Summary: describeLibraries(n.Libraries)})
	}
	steps = append(steps, Step{Name: "GPUs", Summary: cmp.Or(gres.Resources(n.Slurm.Gres), "none for Slurm")})
	if failure != nil {
		steps[len(steps)-1].report(gres.Error, "detection-failed", failure.Error(), "mend what is named above")
	}
	for _, f := range v.Hardware {
		name := stepOf[f.Code]
		if strings.HasPrefix(f.Code, "library-") {
			name = "libraries"
		}
		if slices.Contains(costGPUs, f.Code) {
			f.Severity = gres.Error
		}
		i := slices.IndexFunc(steps, func(s Step) bool { return s.Name == name })
		if i < 0 {
			i = len(steps) - 1
		}
		steps[i].Findings = append(steps[i].Findings, f)
	}
	if !d.Live || len(all) == 0 && v.Site.Config == nil {
		return steps
	}
	conf, confErr := v.GresConf("", nil)
	if slices.ContainsFunc(all, isAMD) {
		steps = append(steps, d.slurmPlugin(conf), mutexFiles())
	}
	steps = append(steps, d.hookStep(conf), d.fragment(v, conf, confErr, failure == nil))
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
	return cmp.Or(text.Tally(models), "no AMD or NVIDIA GPU")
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
