package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// slowdown warns when the hardware keeps an NVIDIA GPU's clocks low. The driver's own reasons for that are normal.
type slowdown struct {
	alreadyRead
	onlyWarns
}

func (slowdown) Judge(p *Pass) {
	const anyHardware, thermal, powerBrake = 0x8, 0x40, 0x80
	for _, pci := range gres.Addresses(p.Node.GPUs) {
		reasons := p.Readings[pci].Slowdown
		if reasons == nil {
			continue
		}
		if *reasons&(anyHardware|thermal|powerBrake) == 0 {
			delete(p.Known.SlowPasses, pci)
			continue
		}
		p.Known.SlowPasses[pci] = min(p.Known.SlowPasses[pci]+1, p.Sightings)
		cause := "its hardware"
		if *reasons&powerBrake != 0 {
			cause = "the power brake"
		} else if *reasons&thermal != 0 {
			cause = "its temperature"
		}
		if p.Known.SlowPasses[pci] == p.Sightings {
			p.add(finding(gres.Warning, codes.Slowdown, pci, "check the node's cooling and power supplies",
				"the GPU is slowed down by %s", cause))
		}
	}
}
