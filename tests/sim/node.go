// Package sim simulates GPU nodes: a /sys, /dev and /proc/driver that are good enough
// for the real rocm-smi-lib, hwloc and Slurm, and namespaces in which they are the machine.
package sim

// Node describes a machine.
type Node struct {
	CPU CPU
	// AMD is in KFD's order.
	AMD []AMD
	// AMDVersion is the external driver's version; "" is the kernel's own driver.
	AMDVersion string
	// XGMI counts the links between pairs of AMD GPUs, by their indexes, the lower first.
	XGMI   map[[2]int]int
	NVIDIA []NVIDIA
	Other  []Function
}

// CPU describes the processors. NUMA is the nodes in each socket, and L3 the cores that share a cache.
type CPU struct {
	Sockets, Cores, Threads, NUMA, L3 int
	// Alternating numbers CPUs and NUMA nodes round-robin over the sockets.
	Alternating bool
	Offline     []int
}

// Function is a PCI function.
type Function struct {
	PCI                   string
	Vendor, Device, Class int
	NUMA                  int
	Driver                string
	Bridges               []string // from the root port down
	// Each of these names it as a network card of that kind.
	InfiniBand, Slingshot, Ethernet string
	// Render is the minor of its render node, if it has one.
	Render int
}

// Card is a model of AMD GPU. ComputeUnits, Dies and GiB are those of the whole package.
type Card struct {
	Device, GFX, ComputeUnits, Dies, GiB int
	Name                                 string
}

// AMD is a GPU on the amdgpu driver.
type AMD struct {
	Card
	PCI         string
	NUMA, Minor int
	Bridges     []string
	// Mode is "" for a card that cannot be partitioned. Partitions is the number of KFD nodes, if above 1.
	Mode       string
	Partitions int
	// HighBits puts the partition's number in bits 31:28 of location_id.
	HighBits bool
}

// NVIDIA is a GPU on the nvidia driver.
type NVIDIA struct {
	PCI, Model          string
	Device, NUMA, Minor int
	Excluded            bool
	Instances           []Instance
	// CoherentMiB is the size of the NUMA node as which the kernel shows the GPU's memory, if it does.
	CoherentMiB int

	// The rest shows only through the NVML stand-in.
	MIG         bool
	Peers       []string
	SwitchLinks int
	// Status is what calls on the GPU return. Unreachable makes that hold for getting its handle too.
	Status      int
	Unreachable bool
	// Values sets more answers of the stand-in, by their names in tests/testdata/nvml.c.
	Values map[string]int
}

// Instance is a MIG compute instance.
type Instance struct {
	GI, CI, GISlices, CISlices, MiB int
	// Profile, if set, ends the instance's name.
	Profile string
}
