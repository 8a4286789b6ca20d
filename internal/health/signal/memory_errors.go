package signal

import (
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// memoryErrors watches the GPUs' counters of errors that were not corrected.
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
		// A reboot clears the counters, so the history keeps these even where they are no fault.
		keep := func(count int, f gres.Finding) {
			p.add(f)
			p.Incidents = append(p.Incidents, Incident{Finding: f, Mark: uint64(count)})
		}
		switch count := total.Uncorrectable; {
		case fresh.Uncorrectable > 0:
			keep(count, finding(severity, codes.ECCUncorrectable, v.PCI, remedy, "new uncorrectable errors (%d)", fresh.Uncorrectable))
		case count > 0:
			keep(count, finding(gres.Info, codes.ECCUncorrectable, v.PCI, "", "earlier uncorrectable errors (%d)", count))
		}
		switch count := total.Deferred; {
		case fresh.Deferred > 0:
			keep(count, finding(severity, codes.ECCDeferred, v.PCI, remedy, "new deferred errors (%d)", fresh.Deferred))
		case count > 0:
			keep(count, finding(gres.Warning, codes.ECCDeferred, v.PCI, "reset the GPU when it is idle",
				"earlier deferred errors (%d)", count))
		}
	}
}

func (memoryErrors) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		switch total := totalErrors(v); {
		case p.lacksCounters(v):
			return noCounters
		case f.NoBaseline && !p.Known.Accepted && total.Uncorrectable+total.Deferred > 0:
			return "the GPU has errors that may be new"
		}
		return ""
	})
}

const noCounters = "the GPU's error counters cannot be read"

// lacksCounters reports whether any counter that the GPU has, or had earlier in this boot, could not be read.
func (p *Pass) lacksCounters(v detect.Vitals) bool {
	unread := len(v.Blocks) == 0 || v.LacksBlock
	for key := range p.Known.Uncorrectable {
		block, ours := strings.CutPrefix(strings.TrimSuffix(key, "/deferred"), v.PCI+"/")
		_, read := v.Blocks[block]
		unread = unread || ours && !read
	}
	return unread
}
