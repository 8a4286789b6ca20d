// Package layout describes where a node's cores and network cards are, and which cards each GPU has.
package layout

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/internal/ranges"
)

// Layout is a node's cores, and the network cards of its GPUs.
type Layout struct {
	// Cores are in hwloc's order, in which those of one socket, NUMA node or L3 cache are adjacent.
	Cores []Core
	// Distances holds the firmware's distance from one NUMA node to another, where it is known.
	Distances map[[2]int]int
	// Cards holds the network cards of each GPU, by its PCI address. See [Layout.AssignCards].
	Cards map[string]Assignment
}

// Core is a processor core.
type Core struct {
	CPUs []int // its threads, in rising order
	// L3 names the core's cache. Without such a cache, it names the NUMA node.
	Socket, NUMA, L3 int
}

// Unknown is the NUMA node of a device for which the firmware reports none.
const Unknown = -1

// CPUs returns all of the node's CPUs, in rising order.
func (l Layout) CPUs() []int { return CPUsOf(l.Cores) }

// Holding returns the cores that contain any of the CPUs, which must be sorted. Each is cut down to those CPUs.
func (l Layout) Holding(cpus []int) []Core {
	var cores []Core
	for _, core := range l.Cores {
		core.CPUs = ranges.Common(core.CPUs, cpus)
		if len(core.CPUs) > 0 {
			cores = append(cores, core)
		}
	}
	return cores
}

// Home returns the NUMA node with a device's local cores: its own node or, if that has no cores, the nearest.
func (l Layout) Home(numa int) int {
	if numa == Unknown || l.socket(numa) != Unknown {
		return numa
	}
	known := slices.DeleteFunc(slices.Clone(l.Cores), func(c Core) bool { return l.Distances[[2]int{numa, c.NUMA}] == 0 })
	if len(known) == 0 {
		return Unknown
	}
	return slices.MinFunc(known, func(a, b Core) int { return cmp.Compare(l.Distance(numa, a.NUMA), l.Distance(numa, b.NUMA)) }).NUMA
}

// Distance is that between two NUMA nodes. It falls back on the values that firmware usually gives.
func (l Layout) Distance(from, to int) int {
	switch known := l.Distances[[2]int{from, to}]; {
	case known > 0:
		return known
	case from == to:
		return 10
	case from == Unknown || to == Unknown:
		return 20
	case l.socket(from) == l.socket(to):
		return 12
	}
	return 32
}

func (l Layout) socket(numa int) int {
	if i := slices.IndexFunc(l.Cores, func(c Core) bool { return c.NUMA == numa }); i >= 0 {
		return l.Cores[i].Socket
	}
	return Unknown
}

// CPUsOf returns the CPUs of some cores, in rising order.
func CPUsOf(cores []Core) []int {
	var cpus []int
	for _, core := range cores {
		cpus = append(cpus, core.CPUs...)
	}
	slices.Sort(cpus)
	return cpus
}
