// Package vendors is the table of what differs between the makers of GPUs.
package vendors

import "slices"

// Vendor is one maker's row.
type Vendor struct {
	// Name is used in settings and JSON, and Title in messages.
	Name, Title string
	PCIID       int
	// Drivers are the kernel drivers that can compute. Remedies name the first.
	Drivers []string
	// Models is keyed by PCI device id.
	Models map[string]Model
	// ModelsOnly is set if only the device ids in Models count as GPUs.
	ModelsOnly bool
	// Secondary is set if these GPUs go to Slurm only on a node without another vendor's cards, or when asked for.
	Secondary bool

	// Flag is gres.conf's Flags for these GPUs.
	Flag string
	// AutoDetect lists the values of Slurm's AutoDetect that find these GPUs.
	AutoDetect []string

	// Runtime is the value of "accelerator" in node JSON.
	Runtime string
	// Variable is what Slurm sets to choose a job's GPUs.
	Variable string
	// Overlays are variables that choose again among those GPUs. The runtime applies the first one that is set.
	Overlays []string
	// OtherOverlays are the same kind of variable for other runtimes, such as OpenCL.
	OtherOverlays []string
	// Unless OrderVariable has the value BusOrder, the runtime counts the fastest card first. Both may be "".
	OrderVariable, BusOrder string
	// Unless TileVariable has the value WholeCards, an index names one die of a card that has several. Both may be "".
	TileVariable, WholeCards string

	// ControlFile is a device file that every job needs, beside those of its GPUs. It may be "".
	ControlFile string
	// FilesOnDemand is set if the device files are made on first use, and so may be missing on a healthy node.
	FilesOnDemand bool
}

// The vendors.
var (
	AMD = Vendor{
		Name: "amd", Title: "AMD", PCIID: 0x1002, Drivers: []string{"amdgpu"}, Models: amdModels,
		Flag: "amd_gpu_env", AutoDetect: []string{"rsmi", "full"},
		Runtime: "rocm", Variable: "ROCR_VISIBLE_DEVICES", Overlays: []string{"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"},
		OtherOverlays: []string{"GPU_DEVICE_ORDINAL"}, ControlFile: "/dev/kfd",
	}
	NVIDIA = Vendor{
		Name: "nvidia", Title: "NVIDIA", PCIID: 0x10de, Drivers: []string{"nvidia"}, Models: nvidiaModels,
		Flag: "nvidia_gpu_env", AutoDetect: []string{"nvml", "nvidia", "full"},
		Runtime: "cuda", Variable: "CUDA_VISIBLE_DEVICES", OrderVariable: "CUDA_DEVICE_ORDER", BusOrder: "PCI_BUS_ID",
		ControlFile: "/dev/nvidiactl", FilesOnDemand: true,
	}
	Intel = Vendor{
		Name: "intel", Title: "Intel", PCIID: 0x8086, Drivers: []string{"i915", "xe"}, Models: intelModels,
		ModelsOnly: true, Secondary: true,
		Flag: "intel_gpu_env", AutoDetect: []string{"oneapi", "full"},
		Runtime: "oneapi", Variable: "ZE_AFFINITY_MASK", TileVariable: "ZE_FLAT_DEVICE_HIERARCHY", WholeCards: "COMPOSITE",
	}
)

// All is in the order in which a node lists its GPUs. The earlier vendor wins a tie.
var All = []Vendor{AMD, NVIDIA, Intel}

// Named returns a vendor's row, or the zero one.
func Named[Name ~string](name Name) Vendor {
	return find(func(v Vendor) bool { return v.Name == string(name) })
}

// WithPCIID returns the row of a PCI vendor id, or the zero one.
func WithPCIID(id int) Vendor { return find(func(v Vendor) bool { return v.PCIID == id }) }

// WithDriver returns the row of a kernel driver, or the zero one.
func WithDriver(driver string) Vendor {
	return find(func(v Vendor) bool { return slices.Contains(v.Drivers, driver) })
}

// Names lists the vendors' names.
func Names() []string {
	names := make([]string, len(All))
	for i, v := range All {
		names[i] = v.Name
	}
	return names
}

func find(matches func(Vendor) bool) Vendor {
	if i := slices.IndexFunc(All, matches); i >= 0 {
		return All[i]
	}
	return Vendor{}
}

// Tiles is the number of indexes that the runtime gives to one card, unless TileVariable asks for whole cards.
func (v Vendor) Tiles(deviceID string) int {
	if v.TileVariable == "" {
		return 1
	}
	return max(v.Models[deviceID].Dies, 1)
}

// Variables returns all the variables that choose among the vendor's GPUs.
func (v Vendor) Variables() []string {
	return slices.Concat([]string{v.Variable}, v.Overlays, v.OtherOverlays)
}
