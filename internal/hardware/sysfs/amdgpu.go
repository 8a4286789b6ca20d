package sysfs

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
)

// AMDPackage is what amdgpu says about one PCI function. Each field is "" where the card has no such file.
type AMDPackage struct {
	ProductName      string
	ComputePartition string
	MemoryPartition  string
}

// ReadAMDPackage returns as much as it could read, and the first error other than an absent file.
func ReadAMDPackage(fsys FS, address string) (AMDPackage, error) {
	var first error
	read := func(name string) string {
		value, err := readText(fsys, pciPath(address, name))
		if !Absent(err) {
			first = cmp.Or(first, err)
		}
		return value
	}
	p := AMDPackage{ProductName: read("product_name"), ComputePartition: read("current_compute_partition")}
	if p.ComputePartition == "" {
		return p, first
	}
	p.MemoryPartition = read("current_memory_partition")
	if !slices.Contains([]string{"NPS1", "NPS2", "NPS3", "NPS4", "NPS6", "NPS8"}, p.MemoryPartition) {
		p.MemoryPartition = ""
	}
	if !slices.Contains([]string{"SPX", "DPX", "TPX", "QPX", "CPX"}, p.ComputePartition) { // UNKNOWN, during a switch
		p.ComputePartition = ""
	}
	return p, first
}

// ReadVBIOS returns the version of an AMD GPU's firmware, or "".
func ReadVBIOS(fsys FS, address string) string {
	version, _ := readText(fsys, pciPath(address, "vbios_version")) // The version is only displayed, so an error is harmless.
	return version
}

// HasNorthbridge reports whether the GPU has the voltage sensor that only integrated graphics has.
func HasNorthbridge(fsys FS, address string) bool {
	dir := hwmon(fsys, address)
	names, _ := List(fsys, dir) // Without sensors, the gfx target alone decides.
	return dir != "" && slices.Contains(names, "in1_input")
}

func hwmon(fsys FS, address string) string {
	names, _ := List(fsys, pciPath(address, "hwmon")) // Virtual functions have none.
	if len(names) == 0 {
		return ""
	}
	return pciPath(address, "hwmon/"+names[0])
}

// ReadDriver describes a kernel module. Only a vendor's own build has a version file.
func ReadDriver(fsys FS, name string) (driver gres.Driver, loaded bool) {
	version, err := readText(fsys, "/sys/module/"+name+"/version")
	if Absent(err) {
		_, err = fsys.Read(Dir, "/sys/module/"+name)
		return gres.Driver{Name: name}, err == nil
	}
	return gres.Driver{Name: name, Version: strings.TrimSpace(version), External: true}, true
}

// ReadSerial returns the serial number of an AMD GPU's board, or "". Only server cards have one.
func ReadSerial(fsys FS, address string) string {
	serial, _ := readText(fsys, pciPath(address, "serial_number"))
	return serial
}

// ReadKernelRelease returns the kernel's version, or "".
func ReadKernelRelease(fsys FS) string {
	release, _ := readText(fsys, "/proc/sys/kernel/osrelease")
	return release
}
