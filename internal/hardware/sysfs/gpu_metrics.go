package sysfs

import (
	"encoding/binary"
	"math"
)

// AMDCountsPerJoule is the unit of amdgpu's energy counter.
const AMDCountsPerJoule = 1 << 16

// ReadAMDEnergy returns the energy counter in an AMD GPU's gpu_metrics. Reading that file wakes the GPU.
func ReadAMDEnergy(fsys FS, address string) (count uint64, known bool) {
	content, _ := fsys.Read(File, pciPath(address, "gpu_metrics")) // Without the file, the energy is unknown.
	table := []byte(content)
	offset, known := energyOffset(table)
	if !known || offset+8 > len(table) {
		return 0, false
	}
	count = binary.LittleEndian.Uint64(table[offset:])
	return count, count != math.MaxUint64 // The driver fills what it does not know with ones.
}

// energyOffsets has the counter's place in each revision of format 1 that has a fixed layout.
var energyOffsets = map[byte]int{1: 24, 2: 24, 3: 24, 4: 24, 5: 88, 6: 16, 7: 24, 8: 24}

// energyOffset reads the table's header: a 16-bit size, the format and its revision. Formats 2 and 3 are for integrated graphics.
func energyOffset(table []byte) (offset int, known bool) {
	const taggedRevision = 9
	switch {
	case len(table) < 8 || table[2] != 1:
		return 0, false
	case table[3] == taggedRevision:
		return taggedEnergyOffset(table)
	}
	offset, known = energyOffsets[table[3]]
	return offset, known
}

// taggedEnergyOffset walks a list in which each value follows a 64-bit tag with its type, its id and its number of instances.
func taggedEnergyOffset(table []byte) (offset int, known bool) {
	const energyID, typeU64, lastType = 7, 6, 7
	offset = 8
	for left := binary.LittleEndian.Uint32(table[4:]); left > 0 && offset+8 <= len(table); left-- {
		tag := binary.LittleEndian.Uint64(table[offset:])
		kind, id, instances := int(tag>>20&0xf), int(tag>>10&0x3ff), int(tag&0x3ff)
		offset += 8
		if id == energyID || kind > lastType {
			return offset, kind == typeU64 && instances > 0
		}
		offset += instances << (kind / 2) // The types are u8, s8, u16, s16 and so on.
	}
	return 0, false
}
