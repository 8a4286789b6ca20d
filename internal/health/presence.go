package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// evidence is all that one pass knows about which GPUs there are and should be. now is always set; the other nodes may be nil.
type evidence struct {
	now *gres.Node
	// partial is set when a cgroup or an unreadable file may hide GPUs.
	partial  bool
	accepted *gres.Node
	fragment *gres.Node // that slurmd has read
	// declared is the number of GPUs that Slurm has in force for the node, and intended that in its files. Each is 0 if unknown.
	declared, intended int
	policy             gres.Policy
}

func (e evidence) expected() []gres.GPU { return stored.Expected(e.accepted, e.fragment, e.policy) }

func (e evidence) listed(pci string) []gres.GPU {
	if e.fragment == nil {
		return nil
	}
	return gres.At(e.fragment.GPUs, pci)
}

// onDemand reports whether a GPU only lacks a device file that its first use will make. That matters once a fragment names the file.
func (e evidence) onDemand(g gres.GPU) bool {
	return vendors.Named(g.Vendor).FilesOnDemand && g.Omitted == gres.OmitNoDeviceFile && e.listed(g.PCI) == nil
}

func (e evidence) present() int {
	present := len(e.now.GPUs)
	for _, g := range e.now.LeftOut {
		if e.onDemand(g) {
			present++
		}
	}
	return present
}

// isShort reports whether GPUs are missing that only the declaration tells of. A node's own record replaces the declaration.
func (e evidence) isShort() bool {
	return (e.accepted == nil || e.accepted.Reference) && !e.partial && e.present() < e.declared
}

// assessPresence compares the GPUs with those expected. In its result, an error is a fault.
func assessPresence(e evidence, expected []gres.GPU) []gres.Finding {
	all := e.now.All()
	present, short := e.present(), e.isShort()

	var findings []gres.Finding
	for _, f := range e.now.Findings {
		wanted := gres.At(expected, f.Device) != nil || short && f.Severity != gres.Info
		switch {
		case f.Code == codes.IndexShift && gres.At(all, f.Device)[0].Omitted.Failed():
			continue // It only follows from the failure.
		case codes.Table[f.Code].Class != codes.Failure || slices.ContainsFunc(gres.At(all, f.Device), e.onDemand):
			f.Severity = atMostWarning(f.Severity)
		case wanted || f.Severity == gres.Error && (e.accepted == nil || f.Device == ""):
			f.Severity = gres.Error
		default:
			f.Severity = atMostWarning(f.Severity)
		}
		findings = append(findings, f)
	}
	for _, pci := range gres.Addresses(expected) {
		if !slices.ContainsFunc(findings, func(f gres.Finding) bool { return f.Device == pci && f.Severity == gres.Error }) {
			findings = append(findings, e.compare(gres.At(expected, pci), gres.At(all, pci))...)
		}
	}
	if gres.HasError(findings) {
		return findings
	}
	if short {
		findings = append(findings, gres.Finding{Severity: gres.Error, Code: codes.GPUCount,
			Message: fmt.Sprintf("%d of the %d declared GPUs are present; the node is now Gres=%s", present, e.declared, cmp.Or(gres.Resources(e.now.Slurm.Gres), "gpu:0")),
			Remedy:  "see `gresgen doctor`; if that is as it should be, declare it"})
	}
	return slices.Concat(findings, e.compareOrder(), e.compareLinks())
}

func atMostWarning(s gres.Severity) gres.Severity {
	if s == gres.Error {
		return gres.Warning
	}
	return s
}

// compare holds what is at one PCI address against what was there.
func (e evidence) compare(was, is []gres.GPU) []gres.Finding {
	pci := was[0].PCI
	fault := func(code, message, remedy string) []gres.Finding {
		return []gres.Finding{{Severity: gres.Error, Code: code, Device: pci, Message: message, Remedy: remedy}}
	}
	hidden := slices.ContainsFunc(is, func(g gres.GPU) bool { return g.Omitted == gres.OmitConfined || g.Omitted == gres.OmitUnreadable })
	switch {
	case hidden || len(is) == 0 && detect.Unreadable(e.now, pci):
		return nil
	case len(is) == 0 || is[0].Files == nil:
		return fault(codes.GPULost, "the GPU is gone", "power-cycle the node; if the GPU is to stay away, restart slurmd and run `gresgen accept`")
	}
	declare := "declare Gres=" + gres.Resources(e.now.Slurm.Gres)
	listed := e.listed(pci)
	if listed != nil && e.differs(listed, is) {
		was = listed
	}
	switch {
	case !e.differs(was, is):
	case was[0].MIG == nil && is[0].MIG == nil && was[0].Mode() == is[0].Mode() && is[0].Omitted != gres.OmitNoInstances:
		if len(is) < len(was) && !e.partial {
			return fault(codes.PartitionLost, fmt.Sprintf("%d of its %d partitions are left", len(is), len(was)), "reset the GPU, or reboot")
		}
	default:
		code := codes.PartitionChanged
		if is[0].Vendor == gres.NVIDIA {
			code = codes.MIGChanged
		}
		f := fault(code, fmt.Sprintf("changed from %s to %s; %s", layout(was), layout(is), declare), "change it back; or declare that, restart slurmd and run `gresgen accept`")
		if listed != nil && !e.differs(listed, is) && e.intended == len(e.now.GPUs) { // Only the record is behind.
			f[0].Severity, f[0].Remedy = gres.Warning, "Slurm already has it so; run `gresgen accept`"
		}
		return f
	}
	for i := range min(len(listed), len(is)) {
		if !slices.Equal(listed[i].Files, is[i].Files) && !e.partial {
			return fault(codes.DeviceFileChanged, fmt.Sprintf("the fragment has %s, which is now %s", wording.List(listed[i].Files), wording.List(is[i].Files)), "restart slurmd")
		}
	}
	if before, after := was[0].Partition, is[0].Partition; before != nil && after != nil && before.MemoryMode != after.MemoryMode && before.MemoryMode != "" && after.MemoryMode != "" {
		return []gres.Finding{{Severity: gres.Warning, Code: codes.MemoryPartitionChanged, Device: pci,
			Message: "memory partitioning changed from " + before.MemoryMode + " to " + after.MemoryMode, Remedy: "update Features=, and run `gresgen accept`"}}
	}
	return nil
}

// differs reports whether a GPU is divided otherwise than it was.
func (e evidence) differs(was, is []gres.GPU) bool {
	switch {
	case len(was) != len(is) || (was[0].MIG == nil) != (is[0].MIG == nil) || is[0].Omitted == gres.OmitNoInstances:
		return true
	case was[0].MIG != nil:
		before, after := profiles(was), profiles(is)
		return !slices.Contains(before, "") && !slices.Contains(after, "") && !slices.Equal(before, after) && !slices.Equal(before, roundedProfiles(is))
	}
	// While the mode cannot be read, as during a reset, the same number of partitions is the same mode.
	return was[0].Mode() != is[0].Mode() && is[0].Partition != nil && !detect.Unreadable(e.now, is[0].PCI)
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

// roundedProfiles is profiles as a record from gresgen 0.1 has them.
func roundedProfiles(instances []gres.GPU) []string {
	var names []string
	for _, g := range instances {
		names = append(names, cmp.Or(g.MIG.RoundedProfile, g.MIG.Profile))
	}
	slices.Sort(names)
	return names
}

func layout(gpus []gres.GPU) string {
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

// compareOrder finds a GPU that was bound again: it keeps its file, but the runtime now counts it last.
func (e evidence) compareOrder() []gres.Finding {
	if e.fragment == nil || len(e.fragment.GPUs) != len(e.now.GPUs) {
		return nil
	}
	for i, g := range e.now.GPUs {
		if was := e.fragment.GPUs[i]; g.PCI != was.PCI && e.listed(g.PCI) != nil && gres.At(e.now.GPUs, was.PCI) != nil {
			return []gres.Finding{{Severity: gres.Error, Code: codes.OrderChanged, Device: was.PCI,
				Message: "the runtime no longer counts the GPUs in the fragment's order", Remedy: "restart slurmd"}}
		}
	}
	return nil
}

func (e evidence) compareLinks() []gres.Finding {
	before := cmp.Or(e.accepted, e.fragment, &gres.Node{}).GPUs
	place := make([]int, len(before))
	for i, g := range before {
		place[i] = slices.IndexFunc(e.now.GPUs, func(now gres.GPU) bool { return now.PCI == g.PCI })
		if g.Mode() != "SPX" || g.Links == nil || place[i] >= 0 && (e.now.GPUs[place[i]].Links == nil || detect.Unreadable(e.now, g.PCI)) {
			place[i] = -1
		}
	}
	var findings []gres.Finding
	for i, g := range before {
		for j := i + 1; j < len(before) && place[i] >= 0; j++ {
			if place[j] >= 0 && e.now.GPUs[place[i]].Links[place[j]] < g.Links[j] {
				findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.LinkLost, Device: g.PCI,
					Message: fmt.Sprintf("%d of %d links to %s are left", e.now.GPUs[place[i]].Links[place[j]], g.Links[j], before[j].PCI), Remedy: "reboot; then reseat the GPU or its bridge"})
			}
		}
	}
	return findings
}
