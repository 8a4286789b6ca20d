package detect

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// Load is how hard one physical GPU works. Nil is unknown.
type Load struct {
	// Busy is from 0 to 1.
	Busy, Watts *float64
	Energy      *Counter
	// EnergyOf is set if Watts and Energy are not simply this GPU's.
	EnergyOf EnergySource
	// Slept is the seconds of sleep so far, for a GPU that does not tell Busy.
	Slept *float64
	// Memory is by the last device file of the GPU, or of each of its partitions or instances.
	Memory map[string]Memory
}

// Counter is a count of energy that rises until it wraps or is reset.
type Counter struct {
	Count    uint64  `json:"count"`
	PerJoule float64 `json:"per_joule"`
	// LongestGap, if not 0, is the seconds between two readings in which the counter may wrap unseen.
	LongestGap float64 `json:"longest_gap,omitempty"`
}

// EnergySource is what a GPU's sensor of energy covers.
type EnergySource string

// The sources that differ from the GPU itself.
const (
	BothDies EnergySource = "both-dies" // The first die of an MI250 reports for the second too.
	OtherDie EnergySource = "other-die"
	ChipOnly EnergySource = "chip"
)

// Memory is in bytes. A Size of 0 is unknown.
type Memory struct {
	InUse *float64
	Size  int
}

// Loads is one reading of some GPUs.
type Loads struct {
	ByAddress map[string]Load
	// Trouble says why some are unknown, or is "".
	Trouble string
	// Costly is set if the reading has started and stopped GPUs, as NVML does without persistence mode.
	Costly bool
}

// ReadLoads reads some GPUs, which wakes them. A detection that has just been made, or nil, spares asking NVML again.
func ReadLoads(ctx context.Context, m Machine, o Options, gpus []gres.GPU, recent *Result) Loads {
	loads := Loads{ByAddress: map[string]Load{}}
	var devices []nvml.Device
	switch {
	case recent != nil:
		devices = recent.nvidia
	case len(ofVendor(gpus, vendors.NVIDIA)) > 0:
		devices, loads.Trouble = askNVML(ctx, m, o)
	}
	loads.Costly = slices.ContainsFunc(devices, func(d nvml.Device) bool { return d.Persistent != nil && !*d.Persistent })
	for _, v := range vendors.All {
		own := ofVendor(gpus, v)
		if len(own) == 0 {
			continue
		}
		read, err := Read(ctx, m, func(fsys sysfs.FS) map[string]Load { return surveyors[own[0].Vendor].loads(fsys, own, devices) })
		if err != nil {
			loads.Trouble = err.Error()
		}
		for _, g := range own {
			loads.ByAddress[g.PCI] = read[g.PCI]
		}
	}
	return loads
}

func ofVendor(gpus []gres.GPU, v vendors.Vendor) []gres.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g gres.GPU) bool { return string(g.Vendor) != v.Name })
}

func askNVML(ctx context.Context, m Machine, o Options) (devices []nvml.Device, trouble string) {
	if o.Source == Kernel {
		return nil, "only NVML can measure NVIDIA's GPUs, and the setting source = kernel rules it out"
	}
	attempts := ask(ctx, m, probe.Request{Library: probe.NVML, Path: o.NVMLLib}, cmp.Or(o.LibraryTimeout, defaultLibraryTimeout))()
	if a := answer(attempts); a != nil {
		return a.NVIDIA, ""
	}
	for _, a := range attempts {
		trouble = strings.TrimSuffix("NVML did not answer: "+string(a.Status)+": "+a.Detail, ": ")
	}
	return nil, trouble
}

// OwnFile is the device file that tells a GPU from the other partitions or instances at its address.
func OwnFile(g gres.GPU) string { return g.Files[len(g.Files)-1] }

func (amdSurveyor) loads(fsys sysfs.FS, gpus []gres.GPU, _ []nvml.Device) map[string]Load {
	loads, ofProcesses := map[string]Load{}, sync.OnceValue(func() map[int]int { return sysfs.ReadKFDMemory(fsys) })
	for _, address := range gres.Addresses(gpus) {
		parts, sensors := gres.At(gpus, address), sysfs.ReadSensors(fsys, address)
		load := Load{Busy: sensors.Busy, Watts: sensors.Watts, Memory: map[string]Memory{}}
		count, hasCounter := sysfs.ReadAMDEnergy(fsys, address)
		if hasCounter {
			load.Energy = &Counter{Count: count, PerJoule: sysfs.AMDCountsPerJoule}
			if count <= math.MaxUint32 { // Older firmware has only 32 bits, which hold 65 kJ.
				load.Energy.LongestGap = 100
			}
		}
		if load.Watts != nil && *load.Watts == 0 { // No GPU that answers draws nothing.
			load.Watts = nil
		}
		if strings.HasPrefix(parts[0].Model, "mi250") {
			load.EnergyOf = BothDies
			if load.Watts == nil && count == 0 && (hasCounter || sensors.Watts != nil) {
				load.EnergyOf = OtherDie
			}
		}
		for _, g := range parts {
			memory := Memory{InUse: sensors.MemoryInUse}
			if g.Mode() != "SPX" || memory.InUse == nil { // The driver's figure is for the whole GPU, and MI300A has none.
				memory.InUse = nil
				if bytes, known := ofProcesses()[renderMinor(g)]; known {
					inUse := float64(bytes)
					memory.InUse = &inUse
				}
			}
			load.Memory[OwnFile(g)] = memory
		}
		loads[address] = load
	}
	return loads
}

func (nvidiaSurveyor) loads(_ sysfs.FS, gpus []gres.GPU, devices []nvml.Device) map[string]Load {
	loads := map[string]Load{}
	for _, d := range devices {
		load := Load{Busy: d.Readings.Busy, Watts: d.Readings.Watts, Memory: map[string]Memory{}}
		if joules := d.Readings.Joules; joules != nil {
			load.Energy = &Counter{Count: uint64(math.Round(*joules * 1000)), PerJoule: 1000}
		}
		for _, g := range gres.At(gpus, d.PCI) {
			if g.MIG == nil {
				load.Memory[OwnFile(g)] = Memory{d.Readings.MemoryInUse, d.MemoryMiB << 20}
			}
			for _, i := range d.Instances {
				if g.MIG != nil && i.GI == g.MIG.GPUInstance && i.CI == g.MIG.ComputeInstance {
					load.Memory[OwnFile(g)] = Memory{i.MemoryInUse, i.MemoryMiB << 20}
				}
			}
		}
		loads[d.PCI] = load
	}
	return loads
}

// loads has no memory, since Intel's drivers do not tell how much is in use.
func (intelSurveyor) loads(fsys sysfs.FS, gpus []gres.GPU, _ []nvml.Device) map[string]Load {
	loads := map[string]Load{}
	for _, g := range gpus {
		var load Load
		if count, chipOnly, known := sysfs.ReadIntelEnergy(fsys, g.PCI); known {
			// The driver widens a register that holds 262 kJ, but only when it is read.
			load.Energy = &Counter{Count: count, PerJoule: 1e6, LongestGap: 400}
			if chipOnly {
				load.EnergyOf = ChipOnly
			}
		}
		if seconds, known := sysfs.ReadIntelSleep(fsys, g.PCI); known {
			load.Slept = &seconds
		}
		loads[g.PCI] = load
	}
	return loads
}
