package detect

import (
	"math"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

func (amdSurveyor) loads(fsys sysfs.FS, gpus []gres.GPU, depth Depth, _ []nvml.Device) map[string]Load {
	loads, ofProcesses := map[string]Load{}, sync.OnceValue(func() sysfs.KFDMemory { return sysfs.ReadKFDMemory(fsys) })
	for _, address := range gres.Addresses(gpus) {
		parts, load := gres.At(gpus, address), Load{Sensors: sysfs.ReadSensors(fsys, address), Parts: map[string]Part{}}
		if depth == Glimpse {
			loads[address] = load
			continue
		}
		if depth == Full {
			load.LimitWatts = sysfs.ReadPowerLimit(fsys, address)
		}
		// The table is read after the glimpse, so that a GPU which was seen busy has a counter that has risen.
		c := sysfs.ReadAMDCounters(fsys, address, partitionCount(parts[0]))
		load.setAMDEnergy(parts[0].Model, c.Energy)
		load.PowerLimited = residency(c.Ticks, c.PowerLimit)
		for _, count := range c.HeatLimits {
			load.HeatLimited.Counters = append(load.HeatLimited.Counters, residency(c.Ticks, &count).Counters...)
		}
		whole := Part{MemoryInUse: load.MemoryInUse, Busy: accumulator(c.Busy), Bandwidth: accumulator(c.MemoryBusy)}
		whole.Busy.Glimpse = load.Busy
		if c.MemoryBusy == nil || *c.MemoryBusy == 0 {
			whole.Bandwidth.Glimpse = sysfs.ReadMemoryBusy(fsys, address)
		}
		for _, g := range parts {
			part := whole
			if g.Mode() != "SPX" {
				part = partitionLoad(whole, c, g.Partition.Index)
			}
			if part.MemoryInUse == nil { // The driver's figure is for the whole GPU, and MI300A has none.
				if bytes, known := ofProcesses().On(renderMinor(g)); known {
					inUse := float64(bytes)
					part.MemoryInUse = &inUse
				}
			}
			load.Parts[OwnFile(g)] = part
		}
		loads[address] = load
	}
	return loads
}

// partitionCount is 0 for CPX, which has one for each engine, whose number differs between models.
func partitionCount(g gres.GPU) int {
	return map[string]int{"SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4}[g.Mode()]
}

func (load *Load) setAMDEnergy(model string, count *uint64) {
	hasSensor := load.Watts != nil
	if hasSensor && *load.Watts == 0 { // No GPU that answers draws nothing.
		load.Watts = nil
	}
	if count != nil && !strings.HasPrefix(model, "mi100") { // MI100's counts about a joule where the GPU takes thousands.
		load.Energy = &Counter{Count: *count, PerUnit: sysfs.AMDCountsPerJoule}
		if *count <= math.MaxUint32 { // Older firmware has only 32 bits, which hold 65 kJ.
			load.Energy.Is32Bits, load.Energy.LongestGap = true, 100
		}
	}
	if strings.HasPrefix(model, "mi250") {
		load.EnergyOf = BothDies
		if load.Watts == nil && (count == nil && hasSensor || count != nil && *count == 0) {
			load.EnergyOf = OtherDie
		}
	}
}

func accumulator(count *uint64) Gauge {
	const longestGap = math.MaxUint32 / sysfs.AMDCountsPerBusySecond
	if count == nil {
		return Gauge{}
	}
	return Gauge{Counters: []Counter{{Count: *count, PerUnit: sysfs.AMDCountsPerBusySecond, Is32Bits: true, LongestGap: longestGap}}}
}

func residency(ticks, count *uint64) Gauge {
	if ticks == nil || count == nil || *ticks == 0 {
		return Gauge{}
	}
	return Gauge{Counters: []Counter{{Count: *count, Ticks: ticks, Is32Bits: true}}}
}

// partitionLoad has no memory traffic, since the GPU's is that of all its partitions.
func partitionLoad(whole Part, c sysfs.AMDCounters, index int) Part {
	if index >= len(c.Engines) || len(c.Engines[index]) == 0 {
		return Part{Busy: whole.Busy, BusyIsOfWhole: true}
	}
	counter := Counter{PerUnit: sysfs.AMDCountsPerBusySecond * float64(len(c.Engines[index]))}
	for _, count := range c.Engines[index] {
		counter.Count += count
	}
	return Part{Busy: Gauge{Counters: []Counter{counter}}}
}
