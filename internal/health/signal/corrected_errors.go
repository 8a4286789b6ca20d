package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// correctedErrors tells a handful of corrected errors, which is normal, from a storm, which makes the GPU crawl.
type correctedErrors struct{ alreadyRead }

// A storm is this many errors since the driver loaded, or since `accept`. Azure's node checks use the same limits.
const stormErrors, stormErrorsInSRAM = 20_000_000, 10_000

const sramBlock = "/sram"

func (correctedErrors) Faults() map[string]Nature {
	return map[string]Nature{codes.ECCStorm: resettable}
}

func (correctedErrors) Judge(p *Pass) {
	const remedy = "reset the GPU; if the errors come back under load, replace it"
	for _, v := range p.Vitals.GPUs {
		fresh, inSRAM := 0, 0
		for block, counts := range v.Blocks {
			fresh += p.notAccepted(v.PCI+"/"+block, counts.Correctable)
		}
		if v.CorrectedSRAM != nil {
			inSRAM = p.notAccepted(v.PCI+sramBlock, int(*v.CorrectedSRAM))
		}
		switch total := totalErrors(v).Correctable; {
		case fresh >= stormErrors:
			p.add(finding(gres.Error, codes.ECCStorm, v.PCI, remedy, "a storm of corrected errors (%d)", fresh))
		case inSRAM >= stormErrorsInSRAM:
			p.add(finding(gres.Error, codes.ECCStorm, v.PCI, remedy, "a storm of corrected errors in SRAM (%d)", inSRAM))
		case total >= p.CorrectableLimit:
			p.add(finding(gres.Warning, codes.ECCCorrectable, v.PCI, watchThem, "corrected errors (%d)", total))
		}
	}
}

// notAccepted returns the part of a count that came after `accept`. A storm that began before gresgen first looked counts whole.
func (p *Pass) notAccepted(key string, count int) int {
	if _, known := p.Known.Corrected[key]; known || p.accepting {
		p.Known.Corrected.note(key, count)
	}
	return count - p.Known.Corrected[key]
}

func (correctedErrors) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		if p.lacksCounters(v) {
			return noCounters
		}
		return ""
	})
}
