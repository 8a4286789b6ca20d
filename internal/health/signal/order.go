package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// order finds a GPU whose driver was bound again: it keeps its file, but the runtime now counts it last.
type order struct{ alreadyRead }

func (order) Faults() map[string]Nature { return map[string]Nature{codes.OrderChanged: software} }

func (order) Judge(p *Pass) {
	if p.InUse == nil || len(p.InUse.GPUs) != len(p.Node.GPUs) || gres.HasError(p.Findings) {
		return
	}
	for i, g := range p.Node.GPUs {
		if was := p.InUse.GPUs[i]; g.PCI != was.PCI && p.listed(g.PCI) != nil && gres.At(p.Node.GPUs, was.PCI) != nil {
			p.add(finding(gres.Error, codes.OrderChanged, was.PCI, "restart slurmd",
				"the runtime no longer numbers the GPUs in the fragment's order"))
			return
		}
	}
}

func (order) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(detect.Vitals) string {
		if p.InUse == nil {
			return noFragment
		}
		return ""
	})
}
