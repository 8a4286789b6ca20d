package detect

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// Load is how hard one physical GPU works. Nil is unknown.
type Load struct {
	// Sensors are a glimpse of the whole GPU.
	sysfs.Sensors
	// LimitWatts is the most that it is allowed to draw.
	LimitWatts *float64
	Energy     *Counter
	// EnergyOf is set if Watts and Energy are not simply this GPU's.
	EnergyOf EnergySource
	// PowerLimited and HeatLimited are the time in which that limit holds the clock down.
	PowerLimited, HeatLimited Gauge
	// Parts has the GPU, or each of its partitions or instances, by its own device file.
	Parts map[string]Part
}

// Part is the load of what a job can be given.
type Part struct {
	// MemoryInUse and MemorySize are in bytes. A size of 0 is unknown.
	MemoryInUse *float64
	MemorySize  int

	Busy, Bandwidth, Tensor Gauge
	// BusyIsOfWhole is set for a partition without a counter of its own, and BusyIsTimeAwake if that is all that the driver counts.
	BusyIsOfWhole, BusyIsTimeAwake bool
}

// Gauge is all that a reading has of a share from 0 to 1. It may have several kinds, the best of which comes first here.
type Gauge struct {
	// Spans are the means over the last stretches of time, the oldest first.
	Spans []Span
	// Counters count seconds. If there are several, the one that has risen most is meant.
	Counters []Counter
	Glimpse  *float64
}

// Span is the mean over some time, whose ends are in seconds since the boot.
type Span struct{ From, To, Share float64 }

// Counter rises until it wraps or is reset.
type Counter struct {
	Count uint64 `json:"count"`
	// PerUnit is the count for one joule or one second.
	PerUnit float64 `json:"per_unit,omitempty"`
	// Ticks, if set, takes the place of PerUnit: it rises as Count would at a share of 1.
	Ticks *uint64 `json:"ticks,omitempty"`
	// Is32Bits is set if it wraps there. CountsRest is set if it counts the time in which the GPU does not work.
	Is32Bits   bool `json:"is_32_bits,omitempty"`
	CountsRest bool `json:"counts_rest,omitempty"`
	// LongestGap, if not 0, is the seconds between two readings in which it may wrap unseen.
	LongestGap float64 `json:"longest_gap,omitempty"`
	// FalseWrap, if not 0, is the count that the driver adds when it wrongly takes its register to have wrapped.
	FalseWrap uint64 `json:"false_wrap,omitempty"`
}

// EnergySource is what a GPU's sensor of energy covers.
type EnergySource string

// The sources that differ from the GPU itself.
const (
	BothDies EnergySource = "both-dies" // The first die of an MI250 reports for the second too.
	OtherDie EnergySource = "other-die"
	ChipOnly EnergySource = "chip"
)

// Loads is one reading of some GPUs.
type Loads struct {
	ByAddress map[string]Load
	// Trouble says why some are unknown, or is "".
	Trouble string
}

// Depth is how much of a GPU's load is read.
type Depth int

// The depths.
const (
	// Glimpse is only the sensors. It is for a GPU that no job holds.
	Glimpse Depth = iota
	// Sample has the counters too.
	Sample
	// Full also has what does not change during a job.
	Full
)

// LoadRequest says what [ReadLoads] reads.
type LoadRequest struct {
	GPUs  []gres.GPU
	Depth Depth
	// Recent is a detection that has just been made, or nil. It spares asking NVML again.
	Recent *Result
	// BesideProfiler keeps NVML from the GPUs' performance monitors.
	BesideProfiler bool
}

// ReadLoads reads some GPUs, which wakes them. NVML may stay open for these GPUs until the next call, or [Machine.Rest].
func ReadLoads(ctx context.Context, m Machine, o Options, request LoadRequest) Loads {
	loads := Loads{ByAddress: map[string]Load{}}
	var devices []nvml.Device
	switch nvidia := OfVendor(request.GPUs, vendors.NVIDIA); {
	case request.Recent != nil:
		devices = request.Recent.nvidia
	case len(nvidia) > 0:
		devices, loads.Trouble = watchNVML(ctx, m, o, nvml.Watch{Addresses: gres.Addresses(nvidia), SkipGPM: request.BesideProfiler})
	default:
		m.Rest()
	}
	for _, v := range vendors.All {
		own := OfVendor(request.GPUs, v)
		if len(own) == 0 {
			continue
		}
		read, err := Read(ctx, m, func(fsys sysfs.FS) map[string]Load {
			return surveyors[own[0].Vendor].loads(fsys, own, request.Depth, devices)
		})
		if err != nil {
			loads.Trouble = err.Error()
		}
		maps.Copy(loads.ByAddress, read)
	}
	return loads
}

// Rest closes NVML, which blocks a reset and a change of MIG while it is open.
func (m Machine) Rest() {
	if open, canClose := m.Libraries.(io.Closer); canClose {
		_ = open.Close() // It only ends a child.
	}
}

// OfVendor returns one vendor's GPUs.
func OfVendor(gpus []gres.GPU, v vendors.Vendor) []gres.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g gres.GPU) bool { return string(g.Vendor) != v.Name })
}

// OwnFile is the device file that tells a GPU from the other partitions or instances at its address, or "".
func OwnFile(g gres.GPU) string {
	if len(g.Files) == 0 {
		return ""
	}
	return g.Files[len(g.Files)-1]
}
