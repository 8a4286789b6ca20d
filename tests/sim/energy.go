package sim

import (
	"bytes"
	"encoding/binary"
	"os"
)

// metricsLayouts has the size of gpu_metrics and the place of its energy counter, by the revision of format 1.
var metricsLayouts = map[int]struct{ size, energy int }{
	1: {96, 24}, 2: {104, 24}, 3: {120, 24}, 4: {288, 24}, 5: {360, 88}, 6: {1664, 16}, 7: {2208, 24}, 8: {3872, 24},
}

// PutEnergy writes an AMD GPU's gpu_metrics, in revision 1 to 9 of format 1. A joule is 65,536 counts.
func (t *Tree) PutEnergy(address string, revision int, count uint64) {
	t.t.Helper()
	order := binary.LittleEndian
	var table []byte
	if layout, fixed := metricsLayouts[revision]; fixed {
		table = bytes.Repeat([]byte{1}, layout.size) // A read at a wrong place gives a wrong count.
		order.PutUint64(table[layout.energy:], count)
	} else {
		const u16, u64, hotspotID, memoryID, energyID = 2, 6, 0, 1, 7
		tag := func(kind, id uint64) uint64 { return kind<<20 | id<<10 | 1 }
		table = order.AppendUint32(make([]byte, 4), 3)
		table = order.AppendUint16(order.AppendUint64(table, tag(u16, hotspotID)), 43)
		table = order.AppendUint16(order.AppendUint64(table, tag(u16, memoryID)), 40)
		table = order.AppendUint64(order.AppendUint64(table, tag(u64, energyID)), count)
	}
	order.PutUint16(table, uint16(len(table)))
	table[2], table[3] = 1, byte(revision)
	path := t.Root + PCI(address, "gpu_metrics")
	t.check(os.WriteFile(path+"~", table, 0o644))
	t.check(os.Rename(path+"~", path))
}
