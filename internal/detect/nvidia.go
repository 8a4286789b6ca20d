package detect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/nvml"
	"github.com/gresgen/gresgen/internal/probe"
	"github.com/gresgen/gresgen/internal/sysfs"
	"github.com/gresgen/gresgen/internal/text"
)

const modprobeRemedy = "`gresgen apply` has nvidia-modprobe make it; until then CUDA's indexes may differ from Slurm's"

// surveyNVIDIA lists the GPUs in PCI order. library is NVML's answer, or nil.
func surveyNVIDIA(fsys sysfs.FS, bus sysfs.Bus, library *probe.Attempt, previous *gres.Node) survey {
	var s survey
	functions := slices.DeleteFunc(slices.Clone(bus.GPUs), func(f sysfs.PCIGPU) bool { return f.Vendor != gres.NVIDIA })
	for _, address := range sysfs.ListNVIDIAGPUs(fsys) {
		if _, known := bus.GPU(address); !known {
			functions = append(functions, sysfs.PCIGPU{Address: address, Vendor: gres.NVIDIA, Driver: "nvidia"})
		}
	}
	if len(functions) == 0 {
		return s
	}
	slices.SortFunc(functions, func(a, b sysfs.PCIGPU) int { return sysfs.CompareAddresses(a.Address, b.Address) })
	if driver, loaded := sysfs.ReadDriver(fsys, "nvidia"); loaded {
		s.drivers = append(s.drivers, driver)
	}
	var devices []nvml.Device
	if library != nil {
		devices = library.NVIDIA
	} else if previous != nil {
		devices = remembered(previous)
	}
	for _, function := range functions {
		if slices.Contains(bus.Addresses, function.Address) {
			s.addNVIDIA(fsys, function, deviceAt(devices, function.Address), library != nil)
			continue
		}
		g := onBus(function)
		g.Omitted = s.lost(g.PCI, "the driver lists the GPU, but it is gone from the bus")
		s.gpus = append(s.gpus, g)
	}
	if library != nil {
		s.placeFaults(devices)
	}
	visible := 0
	for i := range s.gpus {
		if s.gpus[i].Omitted == "" {
			s.gpus[i].RuntimeIndex = visible
			visible++
		}
	}
	s.linkNVIDIA(devices)
	return s
}

func deviceAt(devices []nvml.Device, address string) *nvml.Device {
	if i := slices.IndexFunc(devices, func(d nvml.Device) bool { return d.PCI == address }); i >= 0 {
		return &devices[i]
	}
	return nil
}

func (s *survey) addNVIDIA(fsys sysfs.FS, function sysfs.PCIGPU, device *nvml.Device, fresh bool) {
	g := onBus(function)
	info, err := sysfs.ReadNVIDIAGPU(fsys, g.PCI)
	g.Omitted = s.checkBinding(fsys, function, "nvidia")
	switch {
	case g.Omitted != "":
	case sysfs.Absent(err):
		g.Omitted = gres.OmitNotReady
		s.report(gres.Warning, "not-in-driver", g.PCI, "the GPU is bound to nvidia but missing from /proc/driver/nvidia/gpus",
			"in a container that is as it should be; otherwise `dmesg | grep NVRM` tells why")
	case err != nil:
		g.Omitted = s.fail(g.PCI, err)
	case info.Excluded:
		g.Omitted = gres.OmitDriverExcluded
		s.report(gres.Info, "excluded", g.PCI, "the driver's NVreg_ExcludedGpus leaves the GPU out", "")
	}
	if g.Omitted != "" {
		s.gpus = append(s.gpus, g)
		return
	}
	d := cmp.Or(device, &nvml.Device{})
	g.Name, g.UniqueID = cmp.Or(info.Model, text.Printable(d.Name)), cmp.Or(info.UUID, text.Printable(d.UUID))
	g.Arch, g.MemoryMiB, g.Files = d.Arch, d.MemoryMiB, []string{fmt.Sprintf("/dev/nvidia%d", info.Minor)}
	g.Identify(0)

	// The kernel alone decides whether there are instances, so that no library failure makes a sliced GPU whole.
	instances, sliced, err := sysfs.ReadMIG(fsys, info.Minor)
	switch {
	case d.Fault != 0:
		s.findings = append(s.findings, faultFinding(g.PCI, d.Fault))
		g.Omitted = gres.OmitLost
	case err != nil:
		g.Omitted = s.fail(g.PCI, err)
	case fresh && len(instances) < len(d.Instances):
		g.Omitted = s.fail(g.PCI, errors.New("NVML lists MIG instances that /proc/driver/nvidia/capabilities lacks"))
	case len(instances) > 0:
		for _, instance := range instances {
			s.addInstance(fsys, g, instance, d.Instances)
		}
		return
	case sliced || d.MIG != nil && *d.MIG:
		g.Omitted = gres.OmitNoInstances
		s.report(gres.Warning, "mig-no-instances", g.PCI, "MIG mode is on but the GPU has no instances, so it is left out",
			"create some with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off")
	default:
		g.Omitted = s.checkFiles(fsys, g, modprobeRemedy)
	}
	s.gpus = append(s.gpus, g)
}

func (s *survey) addInstance(fsys sysfs.FS, g gres.GPU, instance sysfs.MIGInstance, known []nvml.Instance) {
	g.Files = []string{g.Files[0], fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d", instance.GIMinor), fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d", instance.CIMinor)}
	g.MIG, g.MemoryMiB, g.UniqueID = &gres.MIG{GPUInstance: instance.GI, ComputeInstance: instance.CI}, 0, ""
	if i := slices.IndexFunc(known, func(k nvml.Instance) bool { return k.GI == instance.GI && k.CI == instance.CI }); i >= 0 {
		g.MIG.Profile, g.MemoryMiB, g.ComputeUnits, g.UniqueID = known[i].Profile, known[i].MemoryMiB, known[i].Multiprocessors, text.Printable(known[i].UUID)
	}
	g.Omitted = s.checkFiles(fsys, g, modprobeRemedy)
	if g.Omitted == "" && g.MIG.Profile == "" {
		s.report(gres.Warning, "mig-profile-unknown", g.PCI, "only NVML knows the MIG profiles, so the instances have the type "+g.DefaultType(),
			"make libnvidia-ml.so.1 work (see `gresgen doctor`)")
	}
	s.gpus = append(s.gpus, g)
}

func faultFinding(address string, fault nvml.Status) gres.Finding {
	if fault == nvml.ResetRequired {
		return gres.Finding{Severity: gres.Error, Code: "reset-required", Device: address, Message: "the GPU needs a reset", Remedy: "run `nvidia-smi --gpu-reset`, or reboot"}
	}
	var s survey
	s.lost(address, "NVML has lost the GPU")
	return s.findings[0]
}

// placeFaults blames faults that came without an address on the GPUs that NVML did not name.
func (s *survey) placeFaults(devices []nvml.Device) {
	var faults []nvml.Status
	for _, d := range devices {
		if d.PCI == "" && d.Fault != 0 {
			faults = append(faults, d.Fault)
		}
	}
	var unnamed []string
	for _, g := range s.gpus {
		if (g.Omitted == "" || g.Omitted == gres.OmitLost) && deviceAt(devices, g.PCI) == nil {
			unnamed = append(unnamed, g.PCI)
		}
	}
	unnamed = slices.Compact(unnamed)
	switch {
	case len(faults) == 0:
		for _, address := range unnamed {
			s.report(gres.Warning, "library-disagrees", address, "NVML does not see the GPU", "compare with `nvidia-smi -L`, and look at `dmesg | grep NVRM`")
		}
	case len(faults) < len(unnamed):
		f := faultFinding("", faults[0])
		f.Message += ", one of " + text.List(unnamed)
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

// remembered rebuilds NVML's answer from the last one that went into a node.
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
			d.Instances = append(d.Instances, nvml.Instance{GI: g.MIG.GPUInstance, CI: g.MIG.ComputeInstance, Profile: g.MIG.Profile,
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
