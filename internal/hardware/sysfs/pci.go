package sysfs

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/vendors"
)

const pciDir = "/sys/bus/pci/devices"

// Bus is the PCI functions of interest, in address order.
type Bus struct {
	Addresses []string // every function
	GPUs      []PCIGPU
	NICs      []string
	// Unreadable holds the functions that may or may not be GPUs.
	Unreadable map[string]error
}

// PCIGPU is a GPU as the bus sees it, whether or not a driver does.
type PCIGPU struct {
	Address  string
	Vendor   gres.Vendor
	DeviceID string
	Driver   string // "" if unbound
	// Err is set if DeviceID or Driver is unknown.
	Err error
}

// Address formats a PCI address. The domain may exceed 16 bits.
func Address(domain, bus, device, function int) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// CompareAddresses orders PCI addresses.
func CompareAddresses(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func pciPath(address, name string) string { return pciDir + "/" + address + "/" + name }

// ReadBus finds the GPUs and network cards. Any other PCI function costs only one read.
func ReadBus(fsys FS) (Bus, error) {
	addresses, err := List(fsys, pciDir)
	if err != nil {
		return Bus{}, err
	}
	slices.SortFunc(addresses, CompareAddresses)
	bus := Bus{Addresses: addresses, Unreadable: map[string]error{}}
	for _, address := range addresses {
		class, classErr := readInt(fsys, pciPath(address, "class"))
		if class>>16 == 0x02 {
			bus.NICs = append(bus.NICs, address)
		}
		if classErr == nil && !slices.Contains([]int{0x0300, 0x0302, 0x0380, 0x1200}, class>>8) {
			continue
		}
		id, vendorErr := readInt(fsys, pciPath(address, "vendor"))
		vendor := gres.Vendor(vendors.WithPCIID(id).Name)
		if vendorErr == nil && vendor == "" {
			continue
		}
		gpu := readPCIGPU(fsys, address, vendor)
		if err := cmp.Or(classErr, vendorErr); err != nil {
			// The driver's name still shows whether this is a GPU.
			gpu.Vendor = gres.Vendor(vendors.WithDriver(gpu.Driver).Name)
			if gpu.Vendor == "" {
				bus.Unreadable[address] = err
				continue
			}
		}
		v := vendors.Named(gpu.Vendor)
		if _, known := v.Models[gpu.DeviceID]; known || !v.ModelsOnly {
			bus.GPUs = append(bus.GPUs, gpu)
		}
	}
	return bus, nil
}

func readPCIGPU(fsys FS, address string, vendor gres.Vendor) PCIGPU {
	gpu := PCIGPU{Address: address, Vendor: vendor}
	id, err := readInt(fsys, pciPath(address, "device"))
	gpu.Err = err
	if err == nil {
		gpu.DeviceID = fmt.Sprintf("%04x", uint16(id))
	}
	if target, err := fsys.Read(Link, pciPath(address, "driver")); err == nil {
		gpu.Driver = tidy(path.Base(target))
	} else if !Absent(err) {
		gpu.Err = err
	}
	return gpu
}

// Has reports whether the bus has a GPU of the vendor.
func (b Bus) Has(vendor gres.Vendor) bool {
	return slices.ContainsFunc(b.GPUs, func(g PCIGPU) bool { return g.Vendor == vendor })
}

// GPU returns the GPU at an address.
func (b Bus) GPU(address string) (PCIGPU, bool) {
	i := slices.IndexFunc(b.GPUs, func(g PCIGPU) bool { return g.Address == address })
	if i < 0 {
		return PCIGPU{}, false
	}
	return b.GPUs[i], true
}

// ReadPlace returns as much as it could read of where a function sits, with the error for the rest.
func ReadPlace(fsys FS, address string) (layout.Place, error) {
	numa, numaErr := readInt(fsys, pciPath(address, "numa_node"))
	if numaErr != nil || numa < 0 {
		numa = layout.Unknown
	}
	route, routeErr := readRoute(fsys, address)
	// A kernel without NUMA has no such file.
	return layout.Place{PCI: address, NUMA: numa, Route: route}, cmp.Or(ignoreAbsent(numaErr), routeErr)
}

// ReadLocalCPUs returns the CPUs that the kernel reports as local to a function.
func ReadLocalCPUs(fsys FS, address string) ([]int, error) {
	return readCPUs(fsys, pciPath(address, "local_cpulist"), pciPath(address, "local_cpus"))
}

func readRoute(fsys FS, address string) ([]string, error) {
	target, err := fsys.Read(Link, pciDir+"/"+address)
	_, route, _ := strings.Cut(target, "/devices/")
	return strings.Split(route, "/"), err
}

// Asleep reports whether a function is suspended, or might be. Many of its files would wake it, or read as nonsense.
func Asleep(fsys FS, address string) bool {
	status, err := readText(fsys, pciPath(address, "power/runtime_status"))
	return strings.HasPrefix(status, "suspend") || status == "resuming" || err != nil && !Absent(err)
}

// OffBus reports whether a function's configuration space reads as all ones.
// It reads the whole header, since the first four bytes of a healthy virtual function are all ones too.
func OffBus(fsys FS, address string) (bool, error) {
	if Asleep(fsys, address) {
		return false, nil
	}
	header, err := fsys.Read(Head, pciPath(address, "config"))
	return header != "" && strings.Trim(header, "f") == "", err
}
