package sim

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
)

// Counters are the accumulators of an AMD GPU's firmware.
type Counters struct {
	// Energy has 65,536 counts to a joule.
	Energy uint64
	// Busy and MemoryBusy rise by the percentage each millisecond, and the limits by 1 for each of Ticks at which they hold.
	Busy, MemoryBusy, Ticks, PowerLimit, SocketHeat, MemoryHeat uint32
	// Engines has each engine's Busy, for each partition.
	Engines [][]uint64
}

// metricsLayouts has the size of gpu_metrics and the places of its counters, by the revision of format 1. 0 is none.
var metricsLayouts = map[int]struct{ size, energy, busy, ticks, engines, partition int }{
	1: {96, 24, 80, 0, 0, 0}, 2: {104, 24, 80, 0, 0, 0}, 3: {120, 24, 80, 0, 0, 0}, 4: {288, 24, 56, 0, 0, 0}, 5: {360, 88, 120, 0, 0, 0},
	6: {1664, 16, 68, 32, 416, 168}, 7: {2208, 24, 76, 40, 448, 232}, 8: {3872, 24, 76, 40, 464, 440},
}

// PutEnergy writes a gpu_metrics that counts nothing else.
func (t *Tree) PutEnergy(address string, revision int, count uint64) {
	t.t.Helper()
	t.PutCounters(address, revision, Counters{Energy: count})
}

// PutCounters writes an AMD GPU's gpu_metrics, in revision 1 to 9 of format 1.
func (t *Tree) PutCounters(address string, revision int, c Counters) {
	t.t.Helper()
	table := taggedTable(c)
	if l, fixed := metricsLayouts[revision]; fixed {
		order := binary.LittleEndian
		table = bytes.Repeat([]byte{0xff}, l.size) // The driver marks so what it does not know.
		order.PutUint64(table[l.energy:], c.Energy)
		order.PutUint32(table[l.busy:], c.Busy)
		order.PutUint32(table[l.busy+4:], c.MemoryBusy)
		if l.ticks > 0 {
			for offset, count := range map[int]uint32{0: c.Ticks, 8: c.PowerLimit, 12: c.SocketHeat, 20: c.MemoryHeat} {
				order.PutUint32(table[l.ticks+offset:], count)
			}
			for p, engines := range c.Engines {
				for e, count := range engines {
					order.PutUint64(table[l.engines+p*l.partition+8*e:], count)
				}
			}
		}
	}
	binary.LittleEndian.PutUint16(table, uint16(len(table)))
	table[2], table[3] = 1, byte(revision)
	path := t.Root + PCI(address, "gpu_metrics")
	t.check(os.WriteFile(path+"~", table, 0o644))
	t.check(os.Rename(path+"~", path))
}

func taggedTable(c Counters) []byte {
	const u16, u32, u64 = 2, 4, 6
	order, table := binary.LittleEndian, make([]byte, 8)
	add := func(kind, id uint64, values ...uint64) {
		table = order.AppendUint64(table, kind<<20|id<<10|uint64(len(values)))
		for _, value := range values {
			table = append(table, order.AppendUint64(nil, value)[:1<<(kind/2)]...)
		}
		table[4]++
	}
	add(u16, 0, 43) // a temperature
	add(u64, 7, c.Energy)
	for i, count := range []uint32{c.Ticks, c.PowerLimit, c.SocketHeat, c.MemoryHeat, c.Busy, c.MemoryBusy} {
		add(u32, []uint64{9, 11, 12, 14, 20, 21}[i], uint64(count))
	}
	add(u64, 43, slices.Concat(c.Engines...)...)
	return table
}
