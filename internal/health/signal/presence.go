package signal

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/vendors"
)

// presence checks that each expected GPU is there and works, as far as detection can see.
type presence struct{ alreadyRead }

func (presence) Faults() map[string]Nature {
	return map[string]Nature{
		codes.GPULost: resettable, codes.NoDriver: resettable, codes.NotInDriver: resettable, codes.NoKFDNode: resettable,
		codes.ResetRequired: resettable, codes.GPUUnreachable: resettable,
		codes.NoDeviceFile: software, codes.LibraryMismatch: software, codes.OtherDriver: external,
	}
}

func (presence) Judge(p *Pass) {
	all, expected, short := p.Node.All(), p.Expected(), p.IsShort()
	for _, f := range p.Node.Findings {
		isFailure := codes.Table[f.Code].Class == codes.Failure && !slices.ContainsFunc(gres.At(all, f.Device), p.getsFileOnDemand)
		wanted := gres.At(expected, f.Device) != nil || short && f.Severity != gres.Info
		switch {
		case f.Code == codes.IndexShift && gres.At(all, f.Device)[0].Omitted.Failed():
			continue // It is a consequence of the failure.
		case f.Code == codes.LibraryMismatch:
			f.Severity = faultIf(p.DrainMismatch)
		case isFailure && (wanted || f.Severity == gres.Error && (p.Accepted == nil || f.Device == "")):
			f.Severity = gres.Error
		case f.Severity == gres.Error:
			f.Severity = gres.Warning
		}
		p.add(f)
	}
	for _, pci := range gres.Addresses(expected) {
		if is := gres.At(all, pci); !p.hasFault(pci) && !p.isHidden(pci) && (len(is) == 0 || is[0].Files == nil) {
			p.add(finding(gres.Error, codes.GPULost, pci,
				"power-cycle the node; to run without the GPU, lower Gres= in slurm.conf, restart slurmctld and slurmd, "+
					"and run `gresgen accept`", "the GPU is gone"))
		}
	}
}

func (presence) WhyNotOver(p *Pass, f Fault) string {
	needsLibrary := slices.Contains([]string{codes.ResetRequired, codes.GPUUnreachable, codes.LibraryMismatch}, f.Code)
	return p.eachGPU(f, func(v detect.Vitals) string {
		switch {
		case needsLibrary && p.lacksNVML(v.PCI):
			return noNVML
		case v.Asleep && f.Code == codes.GPULost:
			return "the GPU is suspended, so it cannot be checked on the bus until it wakes"
		}
		return ""
	})
}

// isHidden reports whether a cgroup or an unreadable file keeps the pass from seeing the GPU at an address.
func (p *Pass) isHidden(pci string) bool {
	is := gres.At(p.Node.All(), pci)
	return len(is) == 0 && detect.Unreadable(p.Node, pci) ||
		slices.ContainsFunc(is, func(g gres.GPU) bool { return g.Omitted == gres.OmitConfined || g.Omitted == gres.OmitUnreadable })
}

// getsFileOnDemand reports whether a GPU only lacks a device file that its first use will make. That matters once slurmd has the file.
func (p *Pass) getsFileOnDemand(g gres.GPU) bool {
	return vendors.Named(g.Vendor).FilesOnDemand && g.Omitted == gres.OmitNoDeviceFile && p.listed(g.PCI) == nil
}
