package gres

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Vendor is a maker of GPUs.
type Vendor string

// The supported vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
	Intel  Vendor = "intel"
)

// SiblingLinks is the link count between partitions of one GPU: above any real count.
const SiblingLinks = 100

// GPU is a device that a job can be given: a whole GPU, a partition or a MIG instance.
type GPU struct {
	Vendor   Vendor `json:"vendor"`
	PCI      string `json:"pci"`
	DeviceID string `json:"device_id,omitempty"`
	Name     string `json:"name,omitempty"`  // the product name
	Model    string `json:"model,omitempty"` // short and stable, such as mi300x
	Type     string `json:"type,omitempty"`  // Slurm's Type
	// Files holds one device file, or three for a MIG instance.
	Files        []string `json:"files,omitempty"`
	Arch         string   `json:"arch,omitempty"`
	MemoryMiB    int      `json:"memory_mib,omitempty"`
	ComputeUnits int      `json:"compute_units,omitempty"`
	UniqueID     string   `json:"unique_id,omitempty"`
	VBIOS        string   `json:"vbios,omitempty"`
	// Lanes is the width of the narrowest PCIe link on the way to the GPU, or 0 if unknown.
	Lanes      int        `json:"lanes,omitempty"`
	Integrated bool       `json:"integrated,omitempty"`
	Partition  *Partition `json:"partition,omitempty"`
	MIG        *MIG       `json:"mig,omitempty"`
	// RuntimeIndex is its place among the GPUs that ROCm or CUDA sees, or -1.
	RuntimeIndex int    `json:"runtime_index"`
	NUMA         int    `json:"numa"`                  // -1 if unknown
	LocalCores   string `json:"local_cores,omitempty"` // logical indexes of the nearest cores
	Cores        string `json:"cores,omitempty"`       // Slurm's Cores
	// Links counts the links to each of [Node.GPUs], with -1 for itself. Nil is unknown.
	Links   []int    `json:"links,omitempty"`
	NIC     string   `json:"nic,omitempty"` // its assigned network card: the nearest fast one that is up
	Omitted Omission `json:"omitted,omitempty"`
}

// Partition is the place of a GPU within an AMD package that can be divided.
type Partition struct {
	Mode       string `json:"mode"` // SPX, DPX, TPX, QPX or CPX
	MemoryMode string `json:"memory_mode,omitempty"`
	Index      int    `json:"index"`
}

// MIG is an instance of an NVIDIA GPU.
type MIG struct {
	GPUInstance     int    `json:"gpu_instance"`
	ComputeInstance int    `json:"compute_instance"`
	Profile         string `json:"profile,omitempty"` // only NVML knows it
	// RoundedProfile is the name that Slurm, and gresgen 0.1, work out from the memory size. It is set where it differs.
	RoundedProfile string `json:"rounded_profile,omitempty"`
}

// Omission is the reason why a GPU is not given to Slurm.
type Omission string

// The reasons to leave a GPU out.
const (
	OmitIntegrated     Omission = "integrated"
	OmitExcluded       Omission = "excluded"
	OmitOtherVendor    Omission = "other-vendor"
	OmitNoDriver       Omission = "no-driver"
	OmitOtherDriver    Omission = "other-driver"
	OmitNotReady       Omission = "not-ready" // bound, but unknown to KFD or NVIDIA's /proc
	OmitNoDeviceFile   Omission = "no-device-file"
	OmitConfined       Omission = "confined"
	OmitUnreadable     Omission = "unreadable"
	OmitDriverExcluded Omission = "driver-excluded"
	OmitNoInstances    Omission = "mig-no-instances"
	OmitNotInLibrary   Omission = "not-in-library"
	OmitLost           Omission = "lost" // off the bus, or in need of a reset
)

// Failed reports whether the omission means a broken GPU, rather than one that is left out on purpose or hidden from this process.
func (o Omission) Failed() bool {
	return slices.Contains([]Omission{OmitNoDriver, OmitOtherDriver, OmitNotReady, OmitNoDeviceFile, OmitDriverExcluded, OmitLost}, o)
}

// At returns those of gpus that have a PCI address: one GPU, or its partitions or instances.
func At(gpus []GPU, pci string) []GPU {
	var found []GPU
	for _, g := range gpus {
		if g.PCI == pci {
			found = append(found, g)
		}
	}
	return found
}

// Addresses returns the PCI addresses of gpus, each once, in their order.
func Addresses(gpus []GPU) []string {
	var addresses []string
	for _, g := range gpus {
		if !slices.Contains(addresses, g.PCI) {
			addresses = append(addresses, g.PCI)
		}
	}
	return addresses
}

// Mode is the compute partition mode; SPX for a GPU that is not divided.
func (g GPU) Mode() string {
	if g.Partition == nil {
		return "SPX"
	}
	return g.Partition.Mode
}

// Label names the GPU in a message.
func (g GPU) Label() string {
	if len(g.Files) == 0 {
		return g.PCI
	}
	return fmt.Sprintf("%s (%s)", g.PCI, path.Base(g.Files[len(g.Files)-1]))
}

// variant is the suffix that a partition or MIG instance adds to its model's name.
func (g GPU) variant() string {
	switch {
	case g.MIG != nil:
		return "_" + cmp.Or(g.MIG.Profile, "mig")
	case g.Mode() != "SPX":
		return "_" + strings.ToLower(g.Mode())
	}
	return ""
}

// DefaultType is the Type that the GPU gets unless a setting or the declaration changes it.
func (g GPU) DefaultType() string { return g.Model + g.variant() }

// variants returns the variant, followed by its older spelling if it has one.
func (g GPU) variants() []string {
	if g.MIG != nil && g.MIG.RoundedProfile != "" {
		return []string{g.variant(), "_" + g.MIG.RoundedProfile}
	}
	return []string{g.variant()}
}

// defaultTypes returns DefaultType, followed by the types that earlier releases may have given g. Sites may still declare those.
func (g GPU) defaultTypes() []string {
	var types []string
	for _, model := range []string{g.Model, g.fallbackModel()} {
		for _, variant := range g.variants() {
			types = append(types, model+variant)
		}
	}
	return types
}
