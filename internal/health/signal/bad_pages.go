package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// badPages watches amdgpu's list of bad memory pages.
type badPages struct{ alreadyRead }

const watchThem = "watch whether they keep rising"

func (badPages) Faults() map[string]Nature { return map[string]Nature{codes.BadPage: resettable} }

func (badPages) Judge(p *Pass) {
	for _, v := range p.Vitals.GPUs {
		if v.HasPages {
			p.Known.FailedPages.note(v.PCI, v.Pages.Failed)
		}
		// Drivers before April 2024 print F for pages that were retired well, so only a new one counts.
		known := min(p.Known.FailedPages[v.PCI], v.Pages.Failed)
		if fresh := v.Pages.Failed - known; fresh > 0 {
			p.add(finding(gres.Error, codes.BadPage, v.PCI, "reset the GPU; if they stay, replace it",
				"bad memory pages could not be retired (%d)", fresh))
		}
		if retired := v.Pages.Retired + known; retired+v.Pages.Pending >= p.RetiredPageLimit {
			p.add(finding(gres.Warning, codes.RetiredPages, v.PCI, watchThem,
				"memory pages retired (%d) or waiting to be (%d)", retired, v.Pages.Pending))
		}
	}
}

func (badPages) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		switch {
		case !v.HasPages:
			return "the GPU's bad pages cannot be read"
		case f.NoBaseline && !p.Known.Accepted && v.Pages.Failed > 0:
			return "the GPU has bad pages that may be new"
		}
		return ""
	})
}
