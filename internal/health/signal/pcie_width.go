package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// pcieWidth warns of a PCIe link that runs with fewer lanes than both of its ends have.
type pcieWidth struct {
	alreadyRead
	onlyWarns
}

func (pcieWidth) Judge(p *Pass) {
	judge := func(device, name string, w sysfs.Width) {
		switch w.NarrowAt {
		case "":
		case device:
			p.add(finding(gres.Warning, codes.LinkNarrow, device, "reseat the card",
				"the PCIe link of %s runs at x%d of x%d", name, w.NarrowLanes, w.Possible))
		default:
			p.add(finding(gres.Warning, codes.LinkNarrow, device, "reseat the card, and any riser or cable",
				"the PCIe link at %s, on the way to %s, runs at x%d of x%d", w.NarrowAt, name, w.NarrowLanes, w.Possible))
		}
	}
	for _, v := range p.Vitals.GPUs {
		judge(v.PCI, "the GPU", v.Width)
	}
	for _, card := range p.Vitals.Cards {
		judge(card.PCI, card.Name, card.Width)
	}
}
