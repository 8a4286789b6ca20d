package detect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

const modprobeRemedy = "run `gresgen apply`, which creates it with nvidia-modprobe; until then CUDA's indexes may differ from Slurm's"

type nvidiaSurveyor struct{}

func (nvidiaSurveyor) request(bus sysfs.Bus, o Options) (probe.Request, bool) {
	return probe.Request{Library: probe.NVML, Path: o.NVMLLib, Timeout: o.NVMLTimeout}, o.Source != Kernel && bus.Has(gres.NVIDIA)
}

// confirm has nothing to add, because the survey itself uses NVML's answer.
func (nvidiaSurveyor) confirm(survey, probe.Attempt) []gres.Finding { return nil }

func (nvidiaSurveyor) vitals(_ sysfs.FS, address string, result Result) Vitals {
	r := result.Readings[address]
	v := Vitals{Recovery: r.Recovery}
	if r.Correctable != nil && r.Uncorrectable != nil {
		v.Blocks = map[string]sysfs.ErrorCounts{"all": {Correctable: int(*r.Correctable), Uncorrectable: int(*r.Uncorrectable)}}
	}
	v.CorrectedSRAM = r.CorrectableSRAM
	return v
}

func (nvidiaSurveyor) processes(_ sysfs.FS, g gres.GPU, result Result) (map[int]int, error) {
	readings := result.Readings[g.PCI]
	if !readings.ProcessesKnown {
		return nil, errors.New("NVML did not report the GPU's processes")
	}
	held := map[int]int{}
	for _, p := range readings.Processes {
		if g.MIG == nil || p.GI == g.MIG.GPUInstance && p.CI == g.MIG.ComputeInstance {
			held[p.PID] += p.Bytes
		}
	}
	return held, nil
}

// survey lists the GPUs in PCI order.
func (nvidiaSurveyor) survey(fsys sysfs.FS, in input) survey {
	var s survey
	bus, library, previous := in.bus, answer(in.attempts()), in.Previous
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
	s.addDrivers(fsys, vendors.NVIDIA)
	// What NVML has not told this time is taken from earlier in this boot.
	var devices, earlier []nvml.Device
	isWhole := library != nil && !slices.ContainsFunc(library.NVIDIA, nvml.Device.HasStalled)
	if previous != nil && !isWhole {
		earlier = remembered(previous)
	}
	if library != nil {
		devices = completeStalled(library.NVIDIA, earlier)
	}
	for _, function := range functions {
		if slices.Contains(bus.Addresses, function.Address) {
			device := deviceAt(devices, function.Address)
			s.addNVIDIA(fsys, function, cmp.Or(device, deviceAt(earlier, function.Address)), device != nil)
			continue
		}
		g := onBus(function)
		g.Omitted = s.lost(g.PCI, "the driver lists the GPU, but it is gone from the bus")
		s.gpus = append(s.gpus, g)
	}
	if in.readsDetails() {
		s.addMemoryNodes(fsys, functions)
	}
	if library != nil {
		s.placeFaults(fsys, devices)
		s.reportStalls(devices)
		s.checkPersistence(devices)
	}
	s.numberUsable()
	if isWhole {
		s.linkNVIDIA(devices)
	} else {
		s.linkNVIDIA(earlier)
	}
	return s
}

func (s *survey) addNVIDIA(fsys sysfs.FS, function sysfs.PCIGPU, device *nvml.Device, fresh bool) {
	g := onBus(function)
	info, err := sysfs.ReadNVIDIAGPU(fsys, g.PCI)
	g.Omitted = s.checkBinding(fsys, function)
	switch {
	case g.Omitted != "":
	case sysfs.Absent(err):
		g.Omitted = gres.OmitNotReady
		s.report(gres.Warning, codes.NotInDriver, g.PCI, "the GPU is bound to nvidia but missing from /proc/driver/nvidia/gpus",
			"this is normal in a container; otherwise `dmesg | grep NVRM` tells why")
	case err != nil:
		g.Omitted = s.fail(g.PCI, err)
	case info.Excluded:
		g.Omitted = gres.OmitDriverExcluded
		s.report(gres.Info, codes.Excluded, g.PCI, "the driver's NVreg_ExcludedGpus leaves the GPU out", "")
	}
	if g.Omitted != "" {
		s.gpus = append(s.gpus, g)
		return
	}
	d := cmp.Or(device, &nvml.Device{})
	g.Name, g.UniqueID = cmp.Or(info.Model, wording.Printable(d.Name)), cmp.Or(info.UUID, wording.Printable(d.UUID))
	g.Arch, g.MemoryMiB, g.Files = d.Arch, d.MemoryMiB, []string{fmt.Sprintf("/dev/nvidia%d", info.Minor)}
	g.VBIOS = cmp.Or(info.VBIOS, wording.Printable(d.VBIOS))
	g.Identify(0)

	// The kernel alone decides whether there are instances, so that no library failure makes a sliced GPU whole.
	instances, sliced, err := sysfs.ReadMIG(fsys, info.Minor)
	switch {
	case d.Fault != 0:
		s.findings = append(s.findings, faultFinding(g.PCI, d.Fault))
		g.Omitted = gres.OmitLost
	case err != nil:
		g.Omitted = s.fail(g.PCI, err)
	case fresh && d.Stall == nil && len(instances) < len(d.Instances):
		g.Omitted = s.fail(g.PCI, errors.New("NVML lists MIG instances that /proc/driver/nvidia/capabilities lacks"))
	case len(instances) > 0:
		for _, instance := range instances {
			s.addInstance(fsys, g, instance, d.Instances)
		}
		return
	case sliced || d.MIG != nil && *d.MIG:
		g.Omitted = gres.OmitNoInstances
		s.report(gres.Warning, codes.MIGNoInstances, g.PCI, "MIG mode is on but the GPU has no instances, so it is left out",
			"create some with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off")
	default:
		g.Omitted = s.checkFiles(fsys, g, modprobeRemedy)
	}
	s.gpus = append(s.gpus, g)
}

func (s *survey) addInstance(fsys sysfs.FS, g gres.GPU, instance sysfs.MIGInstance, known []nvml.Instance) {
	const capability = "/dev/nvidia-caps/nvidia-cap%d"
	g.Files = []string{g.Files[0], fmt.Sprintf(capability, instance.GIMinor), fmt.Sprintf(capability, instance.CIMinor)}
	g.MIG, g.MemoryMiB, g.UniqueID = &gres.MIG{GPUInstance: instance.GI, ComputeInstance: instance.CI}, 0, ""
	if i := slices.IndexFunc(known, func(k nvml.Instance) bool { return k.GI == instance.GI && k.CI == instance.CI }); i >= 0 {
		g.MIG.Profile, g.MIG.RoundedProfile = known[i].Profile, known[i].Rounded
		g.MemoryMiB, g.ComputeUnits, g.UniqueID = known[i].MemoryMiB, known[i].Multiprocessors, wording.Printable(known[i].UUID)
	}
	g.Omitted = s.checkFiles(fsys, g, modprobeRemedy)
	if g.Omitted == "" && g.MIG.Profile == "" {
		s.report(gres.Warning, codes.MIGProfileUnknown, g.PCI,
			"only NVML knows the MIG profiles, so the instances have the type "+g.DefaultType(),
			"make libnvidia-ml.so.1 work (see `gresgen doctor`)")
	}
	s.gpus = append(s.gpus, g)
}

func (s *survey) addMemoryNodes(fsys sysfs.FS, functions []sysfs.PCIGPU) {
	sizes := map[int]int{}
	for _, function := range functions {
		node, sizeMiB, err := sysfs.ReadGPUMemoryNode(fsys, function.Address)
		s.unreadable(function.Address, "whether its memory is part of MemTotal", err)
		sizes[node] = max(sizes[node], sizeMiB)
	}
	for _, size := range sizes {
		s.systemMemoryMiB += size
	}
}
