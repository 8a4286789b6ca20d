package sysfs

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// The units of amdgpu's counters.
const (
	AMDCountsPerJoule = 1 << 16
	// AMDCountsPerBusySecond follows from the firmware, which adds the percentage of use once a millisecond.
	AMDCountsPerBusySecond = 100 * 1000
)

// AMDCounters are the accumulators in an AMD GPU's gpu_metrics. Nil is one that the firmware does not fill.
type AMDCounters struct {
	Energy *uint64
	// These have 32 bits. Ticks counts the firmware's looks at the GPU, and the limits those at which they held its clock down.
	Busy, MemoryBusy, Ticks, PowerLimit *uint64
	HeatLimits                          []uint64
	// Engines has the Busy of each engine (XCC) of each partition.
	Engines [][]uint64
}

// metricsLayout has the size of one revision of format 1, and the places of its counters. 0 is none.
type metricsLayout struct {
	size, energy, busy, memoryBusy int
	// The limits follow ticks: the processor's signal for heat, power, and the heat of the socket, its regulators and its memory.
	ticks int
	// engines is the place of the first partition's, and partitionSize the step to the next.
	engines, partitionSize int
}

var metricsLayouts = map[byte]metricsLayout{
	1: {size: 96, energy: 24, busy: 80, memoryBusy: 84},
	2: {size: 104, energy: 24, busy: 80, memoryBusy: 84},
	3: {size: 120, energy: 24, busy: 80, memoryBusy: 84},
	4: {size: 288, energy: 24, busy: 56, memoryBusy: 60},
	5: {size: 360, energy: 88, busy: 120, memoryBusy: 124},
	6: {size: 1664, energy: 16, busy: 68, memoryBusy: 72, ticks: 32, engines: 416, partitionSize: 168},
	7: {size: 2208, energy: 24, busy: 76, memoryBusy: 80, ticks: 40, engines: 448, partitionSize: 232},
	8: {size: 3872, energy: 24, busy: 76, memoryBusy: 80, ticks: 40, engines: 464, partitionSize: 440},
}

// ReadAMDCounters reads the gpu_metrics of a GPU with some number of partitions, or with 0 one for each engine. That wakes the GPU.
// The table starts with a 16-bit size, its format and its revision. Formats 2 and 3 are for integrated graphics.
func ReadAMDCounters(fsys FS, address string, partitions int) AMDCounters {
	const taggedRevision = 9
	content, _ := fsys.Read(File, pciPath(address, "gpu_metrics")) // Without the file, there are no counters.
	table := []byte(content)
	if len(table) < 8 || table[2] != 1 {
		return AMDCounters{}
	}
	if table[3] == taggedRevision {
		return taggedCounters(table, partitions)
	}
	// Early drivers have a revision 6 of another size, with its fields in other places.
	l, known := metricsLayouts[table[3]]
	if !known || int(binary.LittleEndian.Uint16(table)) != l.size || len(table) < l.size {
		return AMDCounters{}
	}
	c := AMDCounters{Energy: filled(table[l.energy:], 8), Busy: filled(table[l.busy:], 4), MemoryBusy: filled(table[l.memoryBusy:], 4)}
	if l.ticks == 0 {
		return c
	}
	const most = 8 // partitions, and engines in each
	c.Ticks, c.PowerLimit = filled(table[l.ticks:], 4), filled(table[l.ticks+8:], 4)
	c.HeatLimits = append(allFilled(table[l.ticks+4:], 4, 1), allFilled(table[l.ticks+12:], 4, 3)...)
	for p := range cmp.Or(partitions, most) {
		c.Engines = append(c.Engines, allFilled(table[l.engines+p*l.partitionSize:], 8, most))
	}
	return c
}

// filled reads a number of 4 or 8 bytes. The driver fills what it does not know with ones.
func filled(data []byte, width int) *uint64 {
	value := uint64(binary.LittleEndian.Uint32(data))
	if width == 8 {
		value = binary.LittleEndian.Uint64(data)
	}
	if value == math.MaxUint64>>(64-8*width) {
		return nil
	}
	return &value
}

func allFilled(data []byte, width, count int) (values []uint64) {
	for i := range count {
		if value := filled(data[i*width:], width); value != nil {
			values = append(values, *value)
		}
	}
	return values
}

// taggedCounters walks a list in which each value follows a 64-bit tag with its type, its id and its number of instances.
func taggedCounters(table []byte, partitions int) (c AMDCounters) {
	const (
		energy, ticks, power                                 = 7, 9, 11
		signalForHeat, socketHeat, regulatorHeat, memoryHeat = 10, 12, 13, 14
		busy, memoryBusy, engines                            = 20, 21, 43
	)
	const lastType = 7
	single := map[int]**uint64{energy: &c.Energy, ticks: &c.Ticks, power: &c.PowerLimit, busy: &c.Busy, memoryBusy: &c.MemoryBusy}
	rest := table[8:]
	for left := binary.LittleEndian.Uint32(table[4:]); left > 0 && len(rest) >= 8; left-- {
		tag := binary.LittleEndian.Uint64(rest)
		kind, id, instances := int(tag>>20&0xf), int(tag>>10&0x3ff), int(tag&0x3ff)
		width := 1 << (kind / 2) // The types are u8, s8, u16, s16 and so on.
		if kind > lastType || len(rest) < 8+instances*width {
			break
		}
		data := rest[8:]
		rest = data[instances*width:]
		switch {
		case width < 4 || instances == 0:
		case single[id] != nil:
			*single[id] = filled(data, width)
		case id == signalForHeat, id == socketHeat, id == regulatorHeat, id == memoryHeat:
			c.HeatLimits = append(c.HeatLimits, allFilled(data, width, 1)...)
		case id == engines: // The partitions divide them evenly, in their order.
			all := allFilled(data, width, instances)
			if count := cmp.Or(partitions, len(all)); len(all) > 0 && len(all)%count == 0 {
				c.Engines = slices.Collect(slices.Chunk(all, len(all)/count))
			}
		}
	}
	return c
}
