package signal

import (
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// memoryErrors watches the GPUs' error counters.
type memoryErrors struct{ alreadyRead }

func (memoryErrors) Faults() map[string]Nature {
	return map[string]Nature{codes.ECCUncorrectable: resettable, codes.ECCDeferred: resettable}
}

func totalErrors(v detect.Vitals) sysfs.ErrorCounts {
	var total sysfs.ErrorCounts
	for _, counts := range v.Blocks {
		total.Uncorrectable += counts.Uncorrectable
		total.Correctable += counts.Correctable
		total.Deferred += counts.Deferred
	}
	return total
}

func (memoryErrors) Judge(p *Pass) {
	const remedy = "test the GPU; if it is healthy, run `gresgen accept` to ignore the errors so far"
	known := p.Known.Uncorrectable
	for _, v := range p.Vitals.GPUs {
		total := totalErrors(v)
		fresh := total
		for block, counts := range v.Blocks {
			key := v.PCI + "/" + block
			known.note(key, counts.Uncorrectable)
			known.note(key+"/deferred", counts.Deferred)
			fresh.Uncorrectable -= known[key]
			fresh.Deferred -= known[key+"/deferred"]
		}
		severity := faultIf(p.DrainUncorrectable && fresh.Uncorrectable+fresh.Deferred >= p.UncorrectableLimit)
		switch {
		case fresh.Uncorrectable > 0:
			p.add(finding(severity, codes.ECCUncorrectable, v.PCI, remedy, "new uncorrectable errors (%d)", fresh.Uncorrectable))
		case total.Uncorrectable > 0:
			p.add(finding(gres.Info, codes.ECCUncorrectable, v.PCI, "", "earlier uncorrectable errors (%d)", total.Uncorrectable))
		}
		switch {
		case fresh.Deferred > 0:
			p.add(finding(severity, codes.ECCDeferred, v.PCI, remedy, "new deferred errors (%d)", fresh.Deferred))
		case total.Deferred > 0:
			p.add(finding(gres.Warning, codes.ECCDeferred, v.PCI, "reset the GPU when it is idle",
				"earlier deferred errors (%d)", total.Deferred))
		}
		if total.Correctable >= p.CorrectableLimit {
			p.add(finding(gres.Warning, codes.ECCCorrectable, v.PCI, watchThem, "corrected errors (%d)", total.Correctable))
		}
	}
}

func (memoryErrors) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		unread := len(v.Blocks) == 0 || v.LacksBlock
		for key := range p.Known.Uncorrectable {
			block, ours := strings.CutPrefix(strings.TrimSuffix(key, "/deferred"), v.PCI+"/")
			_, read := v.Blocks[block]
			unread = unread || ours && !read
		}
		switch total := totalErrors(v); {
		case unread:
			return "the GPU's error counters cannot be read"
		case f.NoBaseline && !p.Known.Accepted && total.Uncorrectable+total.Deferred > 0:
			return "the GPU has errors that may be new"
		}
		return ""
	})
}
