package signal

import (
	"cmp"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// count finds a node with fewer GPUs than Slurm declares, when no record says which ones are missing.
type count struct{ alreadyRead }

func (count) Faults() map[string]Nature { return map[string]Nature{codes.GPUCount: resettable} }

func (count) Judge(p *Pass) {
	if p.IsShort() && !gres.HasError(p.Findings) {
		p.add(finding(gres.Error, codes.GPUCount, "", "see `gresgen doctor`; if the node is meant to have fewer, declare that",
			"%d of the %d declared GPUs are present; the node is now Gres=%s",
			p.present(), p.Declared, cmp.Or(gres.Resources(p.Node.Slurm.Gres), "gpu:0")))
	}
}

func (count) WhyNotOver(p *Pass, _ Fault) string {
	if p.SlurmErr != nil || p.Intended == 0 || p.Partial {
		return "the declared GPUs cannot be counted"
	}
	return ""
}

func (p *Pass) present() int {
	present := len(p.Node.GPUs)
	for _, g := range p.Node.LeftOut {
		if p.getsFileOnDemand(g) {
			present++
		}
	}
	return present
}

// IsShort reports whether the node has fewer GPUs than are declared. A node's own record replaces the declaration.
func (p *Pass) IsShort() bool {
	return (p.Accepted == nil || p.Accepted.Reference) && !p.Partial && p.present() < p.Declared
}
