package signal

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// gpuLinks warns of XGMI links and NVLinks that are gone.
type gpuLinks struct {
	alreadyRead
	onlyWarns
}

func (gpuLinks) Judge(p *Pass) {
	if gres.HasError(p.Findings) {
		return
	}
	before, now := cmp.Or(p.Accepted, p.InUse, &gres.Node{}).GPUs, p.Node.GPUs
	place := make([]int, len(before)) // each GPU's index in now, or -1 if its links cannot be compared
	for i, g := range before {
		place[i] = slices.IndexFunc(now, func(other gres.GPU) bool { return other.PCI == g.PCI })
		if g.Mode() != "SPX" || g.Links == nil || place[i] >= 0 && (now[place[i]].Links == nil || detect.Unreadable(p.Node, g.PCI)) {
			place[i] = -1
		}
	}
	for i, g := range before {
		for j := i + 1; j < len(before) && place[i] >= 0; j++ {
			if place[j] >= 0 && now[place[i]].Links[place[j]] < g.Links[j] {
				p.add(finding(gres.Warning, codes.LinkLost, g.PCI, "reboot; then reseat the GPU or its bridge",
					"%d of %d links to %s are left", now[place[i]].Links[place[j]], g.Links[j], before[j].PCI))
			}
		}
	}
}
