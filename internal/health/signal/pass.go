package signal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/stored"
)

// Pass is one look at the node: what every signal starts from, and what they have found.
type Pass struct {
	Rules
	Policy    gres.Policy
	Machine   detect.Machine
	Processes process.Table
	Log       *kmsg.Log
	Time      time.Time
	// Boot is the id of this boot.
	Boot string

	// Result is the detection, and Err why it or the reading of Vitals failed.
	detect.Result
	Err    error
	Vitals detect.Readings
	// Accepted is the admin's record, and InUse the node that slurmd has read. Either may be nil.
	Accepted, InUse *gres.Node
	// RecordErr is set if the admin's record cannot be read, and SlurmErr if Slurm's files cannot.
	RecordErr, SlurmErr error
	// Declared is the number of GPUs that the running Slurm expects, and Intended that in its files. Each is 0 if unknown.
	Declared, Intended int
	// Known is what earlier passes have left. Judging updates it.
	Known *Baselines
	// Standing are the faults for which the node is drained.
	Standing []Fault

	Findings []gres.Finding
	// Incidents tell more of some findings, for the GPUs' history.
	Incidents []Incident
	// Events counts what the kernel has logged in this boot.
	Events []kmsg.Tally

	signals []Signal
	// accepting is set while all that is counted is taken as known.
	accepting bool
	// notForReboot holds the faults that a reboot would not cure, although it cures others with their code.
	notForReboot []Fault
	// damage holds those of them that need repair.
	damage []Fault
}

// Incident is a finding with what the history needs of it.
type Incident struct {
	gres.Finding
	// Line is from the kernel's log, or "".
	Line string
	// Mark is not 0 for a finding that is kept even if it is no fault. It changes when the same happens again.
	Mark uint64
	// IsOld is set for a fault that an earlier boot has logged.
	IsOld bool
}

// Read calls every signal's Read.
func (p *Pass) Read(ctx context.Context) {
	p.signals = all()
	for _, s := range p.signals {
		s.Read(ctx, p)
	}
}

// Judge replaces the findings by those of every signal. Without a view of the hardware, only the kernel's log counts.
func (p *Pass) Judge() {
	p.Findings, p.Incidents, p.notForReboot, p.damage = nil, nil, nil, nil
	for _, s := range p.signals {
		if _, isLog := s.(*kernelLog); isLog || !p.Blind() {
			s.Judge(p)
		}
	}
}

func (p *Pass) add(findings ...gres.Finding) { p.Findings = append(p.Findings, findings...) }

// addNotForReboot adds a fault for which a reboot is of no use, or not needed.
func (p *Pass) addNotForReboot(f gres.Finding) {
	p.add(f)
	p.notForReboot = append(p.notForReboot, Fault{Code: f.Code, Device: f.Device})
}

func (p *Pass) hasFault(device string) bool {
	return slices.ContainsFunc(p.Findings, func(f gres.Finding) bool { return f.Device == device && f.Severity == gres.Error })
}

func (p *Pass) owner(code string) (Signal, Nature) {
	for _, s := range p.signals {
		if nature, owns := s.Faults()[code]; owns {
			return s, nature
		}
	}
	return nil, Nature{}
}

// NatureOf says how a node recovers from a fault.
func (p *Pass) NatureOf(f Fault) Nature {
	_, nature := p.owner(f.Code)
	nature.RebootCures = nature.RebootCures && !slices.ContainsFunc(p.notForReboot, f.Same)
	nature.NeedsRepair = nature.NeedsRepair || slices.ContainsFunc(p.damage, f.Same)
	return nature
}

// WhyNotOver says why a pass that found no fault is still no evidence that f has ended, or returns "".
func (p *Pass) WhyNotOver(f Fault) string {
	s, _ := p.owner(f.Code)
	switch {
	case p.RecordErr != nil:
		return "the accepted record cannot be read"
	case f.Code == "":
		return p.whyNotAllWell(f)
	case s == nil:
		return "this release of gresgen does not know the fault"
	}
	return s.WhyNotOver(p, f)
}

// whyNotAllWell is WhyNotOver for a fault without a code, which ends only when every source has been read and is clean.
func (p *Pass) whyNotAllWell(f Fault) string {
	for _, v := range p.Vitals.GPUs {
		if !p.Known.Accepted && (v.Pages.Failed > 0 || f.NoBaseline && totalErrors(v).Uncorrectable > 0) {
			return "a GPU has errors that may be new"
		}
	}
	for _, code := range []string{codes.GPULost, codes.Xid} {
		if why := p.WhyNotOver(Fault{Code: code, Library: true, NoBaseline: true}); why != "" {
			return why
		}
	}
	return ""
}

// eachGPU is WhyNotOver for a fault of one GPU or, without a device, of any.
// It calls why only for a GPU that is present and readable.
func (p *Pass) eachGPU(f Fault, why func(detect.Vitals) string) string {
	devices := []string{f.Device}
	if f.Device == "" {
		devices = gres.Addresses(p.Node.GPUs)
	}
	for _, pci := range devices {
		i := slices.IndexFunc(p.Vitals.GPUs, func(v detect.Vitals) bool { return v.PCI == pci })
		switch {
		case i < 0 && p.isLeftOutByChoice(pci):
		case i < 0:
			return "the GPU is not there"
		case detect.Unreadable(p.Node, pci):
			return "some of the GPU's files cannot be read"
		// A fault that is known only from a reason may not have needed the library, which the node may never have had.
		case f.Library && (p.HasLibrary() || !f.NoBaseline) && p.lacksNVML(pci):
			return noNVML
		case why(p.Vitals.GPUs[i]) != "":
			return why(p.Vitals.GPUs[i])
		}
	}
	return ""
}

const noNVML = "NVML did not report on the GPU"

// lacksNVML reports whether a GPU that is there is NVIDIA's, and NVML has not answered for it.
func (p *Pass) lacksNVML(pci string) bool {
	_, answered := p.Readings[pci]
	return (!answered || p.Stalled(pci)) && gres.At(p.Node.GPUs, pci)[0].Vendor == gres.NVIDIA
}

// Blind reports whether the hardware could not be read at all.
func (p *Pass) Blind() bool { return errors.Is(p.Err, detect.ErrBlind) }

// HasLibrary reports whether a vendor's library is installed.
func (p *Pass) HasLibrary() bool {
	return slices.ContainsFunc(p.Node.Libraries, func(l gres.Library) bool { return l.Status != string(probe.NotFound) })
}

// Expected returns the GPUs that the node should have.
func (p *Pass) Expected() []gres.GPU { return stored.Expected(p.Accepted, p.InUse, p.Policy) }

// UniqueID returns the id of the GPU that is or was at an address, or "".
func (p *Pass) UniqueID(pci string) string {
	return cmp.Or(uniqueID(gres.At(p.Node.All(), pci)), uniqueID(gres.At(p.Expected(), pci)))
}

// uniqueID returns the id of the physical GPU that some entries are parts of. MIG instances do not tell it.
func uniqueID(parts []gres.GPU) string {
	for _, g := range parts {
		if g.MIG == nil && (g.Partition == nil || g.Partition.Index == 0) {
			return g.UniqueID
		}
	}
	return ""
}

// listed returns what slurmd has been told of the GPU at an address.
func (p *Pass) listed(pci string) []gres.GPU {
	if p.InUse == nil {
		return nil
	}
	return gres.At(p.InUse.GPUs, pci)
}

// isLeftOutByChoice reports whether no job is meant to get the GPU at an address.
func (p *Pass) isLeftOutByChoice(pci string) bool {
	left := gres.At(p.Node.LeftOut, pci)
	choices := []gres.Omission{gres.OmitExcluded, gres.OmitIntegrated, gres.OmitOtherVendor, gres.OmitOtherDriver, gres.OmitDriverExcluded}
	chosen := len(left) > 0 && (left[0].Integrated || slices.Contains(choices, left[0].Omitted))
	return gres.At(p.Expected(), pci) == nil && (chosen || p.Policy.Excludes(gres.GPU{PCI: pci}))
}
