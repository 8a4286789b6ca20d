package gpuruntime

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

// Identify returns the GPU behind each of a runtime's devices. One that is not among the candidates has only its address.
//
// MIG instances and partitions share their card's address. CUDA tells instances apart by their UUID, and some kernels give HIP
// a partition's number as the address's function. Where neither helps, the earlier candidate is taken, so put the expected ones first.
func Identify(vendor gres.Vendor, devices []Device, candidates []gres.GPU) []gres.GPU {
	free := slices.DeleteFunc(slices.Clone(candidates), func(g gres.GPU) bool { return g.Vendor != vendor })
	gpus := make([]gres.GPU, len(devices))
	for _, matches := range []func(Device, gres.GPU) bool{hasUUID, hasFunction, isOnCard} {
		for i, d := range devices {
			found := slices.IndexFunc(free, func(g gres.GPU) bool { return matches(d, g) })
			if gpus[i].PCI == "" && found >= 0 {
				gpus[i] = free[found]
				free = slices.DeleteFunc(free, func(g gres.GPU) bool { return g.Label() == gpus[i].Label() })
			}
		}
	}
	for i, d := range devices {
		if gpus[i].PCI == "" {
			gpus[i] = gres.GPU{Vendor: vendor, PCI: d.address(), RuntimeIndex: -1, NUMA: -1}
		}
	}
	return gpus
}

// address is the device's, spelled as the kernel does. CUDA has upper case.
func (d Device) address() string {
	var domain, bus, device, function int
	if _, err := fmt.Sscanf(d.PCI, "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return cmp.Or(wording.Printable(d.PCI), "unknown")
	}
	return sysfs.Address(domain, bus, device, function)
}

func hasUUID(d Device, g gres.GPU) bool {
	return g.MIG != nil && d.UUID != "" && strings.HasSuffix(strings.ToLower(g.UniqueID), d.UUID)
}

// hasFunction leaves function 0 out, which older releases of HIP give for every function.
func hasFunction(d Device, g gres.GPU) bool {
	_, function, _ := strings.Cut(d.address(), ".")
	isPartition := g.Mode() != "SPX" && function == fmt.Sprint(g.Partition.Index)
	return function != "0" && isOnCard(d, g) && (g.PCI == d.address() || isPartition)
}

func isOnCard(d Device, g gres.GPU) bool {
	card, _, _ := strings.Cut(d.address(), ".")
	return strings.HasPrefix(g.PCI, card+".")
}

func fileOf(g gres.GPU) string {
	if len(g.Files) == 0 {
		return g.PCI
	}
	return path.Base(detect.OwnFile(g))
}

// Timed is a GPU whose copy has worked.
type Timed struct {
	GPU gres.GPU
	Speed
}

// roundTrip is the mean speed of a copy there and back.
func (s Speed) roundTrip() float64 { return 2 / (1/s.ToGPU + 1/s.FromGPU) }

// FormatSpeed writes bytes per second for a person.
func FormatSpeed(bytesPerSecond float64) string { return fmt.Sprintf("%.1f GB/s", bytesPerSecond/1e9) }

// Slow warns of each GPU that copies at under half the median speed of the others of its model and size.
func Slow(all []Timed) (findings []gres.Finding) {
	for i, t := range all {
		var others []float64
		for j, other := range all {
			if j != i && other.GPU.DeviceID == t.GPU.DeviceID && other.GPU.DefaultType() == t.GPU.DefaultType() {
				others = append(others, other.roundTrip())
			}
		}
		slices.Sort(others)
		if len(others) > 0 && t.roundTrip() < others[len(others)/2]/2 {
			findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.RuntimeSlow, Device: t.GPU.PCI,
				Message: fmt.Sprintf("%s copies at %s, and others of its kind at %s",
					fileOf(t.GPU), FormatSpeed(t.roundTrip()), FormatSpeed(others[len(others)/2])),
				Remedy: "unless other work slowed it down, compare the width and speed of its PCIe link in `lspci -vv`"})
		}
	}
	return findings
}
