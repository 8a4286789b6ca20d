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

// Extent says how much a detection reads. The zero value reads the whole node, and has the best copy of each library confirm it.
type Extent struct {
	// EveryLibrary asks each installed copy of a library.
	EveryLibrary bool
	// SkipConfirmation asks a library only for what the kernel cannot tell.
	SkipConfirmation bool
	// SkipLibraries loads no library at all.
	SkipLibraries bool
	// SkipDetails leaves out what only describes a GPU, such as its name, memory and firmware.
	SkipDetails bool
	// SkipSurroundings leaves out the processors, the memory and the network cards.
	SkipSurroundings bool
}

func (e Extent) readsDetails() bool { return !e.SkipSurroundings && !e.SkipDetails }

// Options configure one detection.
type Options struct {
	Extent
	Source           Source
	RSMILib, NVMLLib string
	LibraryTimeout   time.Duration
	// NVMLTimeout, if not 0, replaces LibraryTimeout for NVML.
	NVMLTimeout time.Duration
	Policy      gres.Policy
	// Cards names the network cards that are for jobs. Nil leaves the choice to gresgen.
	Cards []string
	// Previous is the node from earlier in this boot. If NVML fails, its values are taken from there.
	Previous *gres.Node
}

// With returns the options with another extent.
func (o Options) With(e Extent) Options {
	o.Extent = e
	return o
}
