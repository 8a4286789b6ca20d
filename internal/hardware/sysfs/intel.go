package sysfs

import (
	"fmt"
	"slices"
)

// ReadIntelEnergy returns an Intel card's energy counter, in µJ. Some cards count only their chip, without memory and fans.
func ReadIntelEnergy(fsys FS, address string) (count uint64, chipOnly, known bool) {
	monitors, _ := List(fsys, pciPath(address, "hwmon")) // Without one, the energy is unknown.
	for _, monitor := range monitors {
		dir := pciPath(address, "hwmon/"+monitor)
		if name, _ := readText(fsys, dir+"/name"); name != "i915" && name != "xe" { // i915 has another one for each tile.
			continue
		}
		for _, channel := range []string{"/energy1", "/energy2"} {
			value, err := readInt(fsys, dir+channel+"_input")
			label, _ := readText(fsys, dir+channel+"_label") // i915 has no labels.
			if err == nil && value >= 0 && (!known || label == "card") {
				count, chipOnly, known = uint64(value), label == "pkg", true
			}
		}
	}
	return count, chipOnly, known
}

// ReadIntelSleep returns the milliseconds for which an Intel card's tiles have slept since its driver loaded, as their sum, or 0.
func ReadIntelSleep(fsys FS, address string) (milliseconds uint64, tiles int) {
	paths := sleepCounters(fsys, address)
	for _, path := range paths {
		count, err := readInt(fsys, path)
		if err != nil || count < 0 {
			return 0, 0
		}
		milliseconds += uint64(count)
	}
	return milliseconds, len(paths)
}

// sleepCounters returns a file for each tile: xe's, or else i915's. Folders that are missing list nothing.
func sleepCounters(fsys FS, address string) (paths []string) {
	tiles, _ := numbered(fsys, pciPath(address, ""), "tile")
	for _, tile := range tiles {
		dir := pciPath(address, fmt.Sprint("tile", tile))
		if units, _ := numbered(fsys, dir, "gt"); len(units) > 0 { // A second one is for video.
			paths = append(paths, fmt.Sprintf("%s/gt%d/gtidle/idle_residency_ms", dir, slices.Min(units)))
		}
	}
	cards, _ := numbered(fsys, pciPath(address, "drm"), "card")
	if paths != nil || len(cards) == 0 {
		return paths
	}
	dir := pciPath(address, fmt.Sprintf("drm/card%d/gt", cards[0]))
	units, _ := numbered(fsys, dir, "gt")
	for _, unit := range units {
		paths = append(paths, fmt.Sprintf("%s/gt%d/rc6_residency_ms", dir, unit))
	}
	return paths
}
