package signal

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/wording"
)

// division finds a GPU whose partitions, MIG instances or device files are not what they were.
type division struct{ alreadyRead }

func (division) Faults() map[string]Nature {
	return map[string]Nature{
		codes.PartitionLost: resettable, codes.DeviceFileChanged: software, codes.PartitionChanged: external, codes.MIGChanged: external,
	}
}

func (division) Judge(p *Pass) {
	all, expected := p.Node.All(), p.Expected()
	for _, pci := range gres.Addresses(expected) {
		if !p.hasFault(pci) && !p.isHidden(pci) {
			p.compare(gres.At(expected, pci), gres.At(all, pci))
		}
	}
}

func (division) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(detect.Vitals) string {
		if f.Code != codes.PartitionLost && p.InUse == nil && (p.Accepted == nil || f.Code == codes.DeviceFileChanged) {
			return noFragment
		}
		return ""
	})
}

const noFragment = "it is not known which GPUs slurmd was given"

// compare reports how the GPUs at one PCI address differ from the expected ones.
func (p *Pass) compare(was, is []gres.GPU) {
	pci := was[0].PCI
	listed := p.listed(pci)
	if listed != nil && p.differs(listed, is) {
		was = listed
	}
	sameMode := was[0].MIG == nil && is[0].MIG == nil && was[0].Mode() == is[0].Mode() && is[0].Omitted != gres.OmitNoInstances
	switch {
	case sameMode && len(is) < len(was) && !p.Partial:
		p.add(finding(gres.Error, codes.PartitionLost, pci, "reset the GPU, or reboot",
			"%d of its %d partitions are left", len(is), len(was)))
		return
	case !sameMode && p.differs(was, is):
		code := codes.PartitionChanged
		if is[0].Vendor == gres.NVIDIA {
			code = codes.MIGChanged
		}
		f := finding(gres.Error, code, pci,
			"change it back; or declare that, restart slurmctld and slurmd, and run `gresgen accept`",
			"changed from %s to %s; declare Gres=%s", describeDivision(was), describeDivision(is), gres.Resources(p.Node.Slurm.Gres))
		if listed != nil && !p.differs(listed, is) && p.Intended == len(p.Node.GPUs) { // Only the accepted record is out of date.
			f.Severity, f.Remedy = gres.Warning, "Slurm already has the new GPUs; run `gresgen accept`"
		}
		p.add(f)
		return
	}
	for i := range min(len(listed), len(is)) {
		if !slices.Equal(listed[i].Files, is[i].Files) && !p.Partial {
			p.add(finding(gres.Error, codes.DeviceFileChanged, pci, "restart slurmd",
				"the fragment has %s, which is now %s", wording.List(listed[i].Files), wording.List(is[i].Files)))
			return
		}
	}
	before, after := cmp.Or(was[0].Partition, &gres.Partition{}).MemoryMode, cmp.Or(is[0].Partition, &gres.Partition{}).MemoryMode
	if before != after && before != "" && after != "" {
		p.add(finding(gres.Warning, codes.MemoryPartitionChanged, pci, "update Features=, and run `gresgen accept`",
			"memory partitioning changed from %s to %s", before, after))
	}
}

// differs reports whether a GPU's partitioning has changed.
func (p *Pass) differs(was, is []gres.GPU) bool {
	switch {
	case len(was) != len(is) || (was[0].MIG == nil) != (is[0].MIG == nil) || is[0].Omitted == gres.OmitNoInstances:
		return true
	case was[0].MIG != nil:
		before, after := profiles(was), profiles(is)
		known := !slices.Contains(before, "") && !slices.Contains(after, "")
		return known && !slices.Equal(before, after) && !slices.Equal(before, roundedProfiles(is))
	}
	// While the mode cannot be read, as during a reset, the same number of partitions is the same mode.
	return was[0].Mode() != is[0].Mode() && is[0].Partition != nil && !detect.Unreadable(p.Node, is[0].PCI)
}

func profiles(instances []gres.GPU) []string {
	var names []string
	for _, g := range instances {
		if g.MIG != nil {
			names = append(names, g.MIG.Profile)
		}
	}
	slices.Sort(names)
	return names
}

// roundedProfiles returns the profiles as gresgen 0.1 recorded them.
func roundedProfiles(instances []gres.GPU) []string {
	var names []string
	for _, g := range instances {
		names = append(names, cmp.Or(g.MIG.RoundedProfile, g.MIG.Profile))
	}
	slices.Sort(names)
	return names
}

func describeDivision(gpus []gres.GPU) string {
	switch g := gpus[0]; {
	case g.Omitted == gres.OmitNoInstances:
		return "MIG mode without instances"
	case g.MIG != nil && g.MIG.Profile == "":
		return wording.Count(len(gpus), "MIG instance")
	case g.MIG != nil:
		return "MIG " + wording.List(profiles(gpus))
	case g.Vendor != gres.AMD:
		return "a whole GPU"
	}
	return gpus[0].Mode()
}
