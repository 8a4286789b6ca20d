package sysfs

import (
	"cmp"
	"slices"
)

// Width is how a function is connected.
type Width struct {
	// Lanes is the width of the narrowest link between the root port and the function, or 0 if unknown.
	Lanes int
	// NarrowAt is the address at the lower end of a link that runs at NarrowLanes although both ends support Possible.
	// It is "" if there is no such link.
	NarrowAt              string
	NarrowLanes, Possible int
}

// ReadWidth follows the links from the root port to a function that is awake. The card's own bridges are among them.
func ReadWidth(fsys FS, address string) Width {
	const widest = 16
	route, _ := readRoute(fsys, address) // Without it nothing is known.
	for len(route) > 0 && slices.ContainsFunc(route, func(name string) bool { return !addressPattern().MatchString(name) }) {
		route = route[1:] // Host bridges have no link.
	}
	var w Width
	// Ports come in pairs: the root port and the device below it, then a switch's downstream port and the device below that.
	for i := 0; i < len(route); i += 2 {
		ends := route[i:min(i+2, len(route))]
		lanes := narrowest(fsys, ends, "current_link_width")
		if lanes == 0 {
			continue
		}
		w.Lanes = min(cmp.Or(w.Lanes, lanes), lanes)
		if lanes >= widest || w.NarrowAt != "" {
			continue
		}
		// A port that has no lanes in use leads to a part of the same chip, such as GB10's GPU, whose link is a placeholder.
		if above, err := readInt(fsys, pciPath(ends[0], "current_link_width")); err == nil && above == 0 {
			continue
		}
		last := i + len(ends) - 1
		if possible := narrowest(fsys, route[max(last-1, 0):last+1], "max_link_width"); lanes < possible {
			w.NarrowAt, w.NarrowLanes, w.Possible = route[last], lanes, possible
		}
	}
	return w
}

// narrowest returns the lowest width that a file gives for some functions, or 0. An unknown width reads as 0, 63 or 255.
func narrowest(fsys FS, addresses []string, name string) int {
	lowest := 0
	for _, address := range addresses {
		if lanes, err := readInt(fsys, pciPath(address, name)); err == nil && lanes > 0 && lanes <= 32 {
			lowest = min(cmp.Or(lowest, lanes), lanes)
		}
	}
	return lowest
}
