package detect

import (
	"time"

	"github.com/gresgen/gresgen/gres"
)

// Source is where AMD GPUs are taken from.
type Source string

// The sources.
const (
	Auto   Source = "auto"   // the kernel, confirmed by the libraries
	Kernel Source = "kernel" // no library at all
	RSMI   Source = "rsmi"
)

// Depth is how much a detection reads.
type Depth int

// The depths.
const (
	// Usual reads the whole node, and has the best copy of each library confirm it.
	Usual Depth = iota
	// EveryLibrary is Usual, with each installed copy of a library.
	EveryLibrary
	// Unconfirmed reads the whole node, and asks a library only for what the kernel cannot tell.
	Unconfirmed
	// Placing is what a rank needs to find its place: Unconfirmed without any library, and without what only describes a GPU.
	Placing
	// GPUsOnly is Unconfirmed without the processors, the memory and the network cards.
	GPUsOnly
	// Glance is GPUsOnly without any library.
	Glance
)

// Options steer one detection.
type Options struct {
	Depth            Depth
	Source           Source
	RSMILib, NVMLLib string
	LibraryTimeout   time.Duration
	// NVMLTimeout, if not 0, replaces LibraryTimeout for NVML.
	NVMLTimeout time.Duration
	Policy      gres.Policy
	// Cards names the network cards that are for jobs. Nil leaves the choice to gresgen.
	Cards []string
	// Previous, from earlier in this boot, stands in for what a failing NVML cannot tell.
	Previous *gres.Node
}

// At returns the options with another depth.
func (o Options) At(depth Depth) Options {
	o.Depth = depth
	if depth == Glance || depth == Placing {
		o.Source = Kernel
	}
	return o
}

func (d Depth) confirms() bool          { return d == Usual || d == EveryLibrary }
func (d Depth) readsDetails() bool      { return d.readsSurroundings() && d != Placing }
func (d Depth) readsSurroundings() bool { return d != GPUsOnly && d != Glance }
