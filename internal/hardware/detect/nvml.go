package detect

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

func deviceAt(devices []nvml.Device, address string) *nvml.Device {
	if i := slices.IndexFunc(devices, func(d nvml.Device) bool { return d.PCI == address }); i >= 0 {
		return &devices[i]
	}
	return nil
}

func faultFinding(address string, fault nvml.Status) gres.Finding {
	if fault == nvml.ResetRequired {
		return gres.Finding{Severity: gres.Error, Code: codes.ResetRequired, Device: address,
			Message: "the GPU needs a reset", Remedy: "reboot; or stop gresgen's daemon, and run `nvidia-smi --gpu-reset`"}
	}
	var s survey
	s.lost(address, "NVML has lost the GPU")
	return s.findings[0]
}

// placeFaults assigns the faults that NVML reported without an address to the GPUs that it did not list.
func (s *survey) placeFaults(fsys sysfs.FS, devices []nvml.Device) {
	var faults []nvml.Status
	var stalls []nvml.Stall
	for _, d := range devices {
		if d.PCI == "" && d.Fault != 0 {
			faults = append(faults, d.Fault)
		} else if d.PCI == "" && d.Stall != nil {
			stalls = append(stalls, *d.Stall)
		}
	}
	var unnamed []string
	for _, g := range s.gpus {
		if (g.Omitted == "" || g.Omitted == gres.OmitLost) && deviceAt(devices, g.PCI) == nil {
			unnamed = append(unnamed, g.PCI)
		}
	}
	unnamed = slices.Compact(unnamed)
	if stalls != nil {
		s.placeStalls(fsys, stalls, unnamed, len(faults))
	}
	switch {
	case len(faults) == 0 && stalls != nil:
	case len(faults) == 0:
		for _, address := range unnamed {
			s.unreachable(fsys, address)
		}
	case len(faults) < len(unnamed):
		f := faultFinding("", faults[0])
		f.Message += ", one of " + wording.List(unnamed)
		s.findings = append(s.findings, f)
	default:
		for i, g := range s.gpus {
			if place := slices.Index(unnamed, g.PCI); place >= 0 {
				s.gpus[i].Omitted = gres.OmitLost
				s.findings = append(s.findings, faultFinding(g.PCI, faults[place]))
			}
		}
	}
}

// linkNVIDIA counts direct links, plus those through NVSwitches, which connect every pair.
func (s *survey) linkNVIDIA(devices []nvml.Device) {
	for i, g := range s.gpus {
		d := deviceAt(devices, g.PCI)
		if d == nil || g.MIG != nil {
			continue
		}
		links := make([]int, len(s.gpus))
		for j, peer := range s.gpus {
			if far := deviceAt(devices, peer.PCI); far != nil && peer.MIG == nil {
				links[j] = min(d.SwitchLinks, far.SwitchLinks)
				for _, address := range d.Peers {
					if address == peer.PCI {
						links[j]++
					}
				}
			}
		}
		links[i] = -1
		s.gpus[i].Links = links
	}
}

// remembered rebuilds NVML's answer from a node that was detected earlier.
func remembered(previous *gres.Node) []nvml.Device {
	var devices []nvml.Device
	for _, g := range previous.All() {
		sliced := g.MIG != nil || g.Omitted == gres.OmitNoInstances
		if g.Vendor != gres.NVIDIA || g.Links == nil && !sliced {
			continue
		}
		if deviceAt(devices, g.PCI) == nil {
			devices = append(devices, nvml.Device{PCI: g.PCI, Name: g.Name, Arch: g.Arch, MIG: &sliced})
		}
		d := deviceAt(devices, g.PCI)
		if g.MIG != nil {
			d.Instances = append(d.Instances, nvml.Instance{GI: g.MIG.GPUInstance, CI: g.MIG.ComputeInstance,
				Profile: g.MIG.Profile, Rounded: g.MIG.RoundedProfile,
				UUID: g.UniqueID, MemoryMiB: g.MemoryMiB, Multiprocessors: g.ComputeUnits})
			continue
		}
		d.UUID, d.MemoryMiB = g.UniqueID, g.MemoryMiB
		for j, count := range g.Links {
			d.Peers = append(d.Peers, slices.Repeat([]string{previous.GPUs[j].PCI}, min(max(count, 0), gres.SiblingLinks))...)
		}
	}
	return devices
}

const unreachableRemedy = "compare with `nvidia-smi -L`, and look at `dmesg | grep NVRM`"

// unreachable reports a GPU that a working NVML does not list, which is what happens when the GPU fails to initialise.
func (s *survey) unreachable(fsys sysfs.FS, address string) {
	first := gres.At(s.gpus, address)[0]
	if first.Omitted != "" {
		return
	}
	if _, err := fsys.Read(sysfs.Device, first.Files[0]); err != nil {
		s.report(gres.Warning, codes.LibraryDisagrees, address,
			"NVML does not see the GPU, because this user cannot open its device file", unreachableRemedy)
		return
	}
	for i := range s.gpus {
		if s.gpus[i].PCI == address {
			s.gpus[i].Omitted = gres.OmitLost
		}
	}
	s.report(gres.Error, codes.GPUUnreachable, address, "NVML cannot reach the GPU, so CUDA cannot use it", unreachableRemedy)
}

func (s *survey) checkPersistence(devices []nvml.Device) {
	if slices.ContainsFunc(devices, func(d nvml.Device) bool { return d.Persistent != nil && !*d.Persistent }) {
		s.report(gres.Warning, codes.NoPersistence, "",
			"persistence mode is off, so each job and each call of NVML has to start the GPUs, which can take 30 s",
			"run `systemctl enable --now nvidia-persistenced`")
	}
}
