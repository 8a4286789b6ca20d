package detect

import (
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// Vitals are the changing values of one physical GPU. All but PCI are empty while it is Asleep.
type Vitals struct {
	PCI    string
	Asleep bool
	sysfs.RAS
	sysfs.Sensors
	Width    sysfs.Width
	Recovery nvml.Recovery
	// CorrectedSRAM counts the corrected errors in the chip's own memory, where the driver tells them apart.
	CorrectedSRAM *float64
}

// Card is the changing values of one network card for RDMA.
type Card struct {
	Name, PCI string
	Ports     []gres.Port
	Width     sysfs.Width
	// Err is set if some port could not be read.
	Err error
}

// Readings are all the values that change while a node runs.
type Readings struct {
	GPUs  []Vitals
	Cards []Card
}

// ReadVitals reads the GPUs that a detection has selected, and the network cards.
func ReadVitals(ctx context.Context, m Machine, result Result) (Readings, error) {
	return Read(ctx, m, func(fsys sysfs.FS) Readings {
		var r Readings
		for _, address := range gres.Addresses(result.Node.GPUs) {
			r.GPUs = append(r.GPUs, vitalsOf(fsys, gres.At(result.Node.GPUs, address)[0], result))
		}
		for _, address := range result.bus.NICs {
			if name, class := sysfs.NICName(fsys, address); name != "" && class != "net" {
				card := Card{Name: name, PCI: address}
				card.Ports, card.Err = sysfs.ReadPorts(fsys, address, name, class)
				if slices.ContainsFunc(card.Ports, func(p gres.Port) bool { return p.Up }) {
					card.Width = sysfs.ReadWidth(fsys, address)
				}
				r.Cards = append(r.Cards, card)
			}
		}
		return r
	})
}

func vitalsOf(fsys sysfs.FS, g gres.GPU, result Result) Vitals {
	_, answered := result.Readings[g.PCI] // A library wakes the GPUs that it reads.
	if !answered && sysfs.Asleep(fsys, g.PCI) {
		return Vitals{PCI: g.PCI, Asleep: true}
	}
	v := surveyors[g.Vendor].vitals(fsys, g.PCI, result)
	v.Sensors = surveyors[g.Vendor].loads(fsys, []gres.GPU{g}, Glimpse, result.nvidia)[g.PCI].Sensors
	v.PCI, v.Width = g.PCI, sysfs.ReadWidth(fsys, g.PCI)
	if v.Width.NarrowAt != "" && bypassesPCIe(fsys, g) {
		v.Width = sysfs.Width{Lanes: v.Width.Lanes}
	}
	return v
}

// bypassesPCIe reports whether a GPU's data take another way to the processor, so that a narrow PCIe link costs nothing.
func bypassesPCIe(fsys sysfs.FS, g gres.GPU) bool {
	_, coherentMiB, _ := sysfs.ReadGPUMemoryNode(fsys, g.PCI) // If this is unknown, the link is judged.
	return g.Integrated || g.Model == "gb10" || coherentMiB > 0
}

// Use is the processes and memory on one GPU, partition or instance.
type Use struct {
	GPU gres.GPU
	// Processes holds, by process id, the bytes that each has there.
	Processes map[int]int
	// Bytes is the memory in use on the whole physical GPU. It is 0 for a slice, and for memory shared with the system.
	Bytes int
	// Err is set if the processes are unknown.
	Err error
}

// Unowned returns the bytes that are in use and belong to no process, or 0 if that is unknown.
func (u Use) Unowned() int {
	unowned := u.Bytes
	for _, bytes := range u.Processes {
		if bytes == 0 { // NVML does not always know.
			return 0
		}
		unowned -= bytes
	}
	if u.Err != nil {
		return 0
	}
	return max(unowned, 0)
}

// HasDevice reports whether there is a PCI function at an address.
func (r Result) HasDevice(address string) bool { return slices.Contains(r.bus.Addresses, address) }

// ReadUse reads the processes and memory on some of the GPUs that a detection has found.
func ReadUse(ctx context.Context, m Machine, result Result, gpus []gres.GPU) ([]Use, error) {
	return Read(ctx, m, func(fsys sysfs.FS) []Use {
		uses := make([]Use, len(gpus))
		for i, g := range gpus {
			uses[i].GPU = g
			uses[i].Processes, uses[i].Err = surveyors[g.Vendor].processes(fsys, g, result)
			if g.MIG != nil || g.Mode() != "SPX" || g.Integrated {
				continue
			}
			// Where the GPU's memory is a NUMA node, as on Grace, the kernel keeps pages there for its caches.
			if _, sizeMiB, _ := sysfs.ReadGPUMemoryNode(fsys, g.PCI); sizeMiB > 0 {
				continue
			}
			if inUse := vitalsOf(fsys, g, result).MemoryInUse; inUse != nil {
				uses[i].Bytes = int(*inUse)
			}
		}
		return uses
	})
}
