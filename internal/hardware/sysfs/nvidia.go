package sysfs

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const nvidiaDir = "/proc/driver/nvidia"

// NVIDIAGPU is the driver's record of a GPU. It is cached, so a lost GPU looks normal.
type NVIDIAGPU struct {
	Model    string // "" while the driver says Unknown
	UUID     string // "" until the GPU has been opened once
	VBIOS    string
	Minor    int
	Excluded bool
}

// ListNVIDIAGPUs returns the addresses that the driver has, or none if it is not loaded.
func ListNVIDIAGPUs(fsys FS) []string {
	names, _ := List(fsys, nvidiaDir+"/gpus") // The PCI bus lists the GPUs too, so an error loses none.
	return slices.DeleteFunc(names, func(name string) bool { return !addressPattern().MatchString(name) })
}

var addressPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
})

// ReadNVIDIAGPU fails as [Absent] if the driver does not have the GPU.
func ReadNVIDIAGPU(fsys FS, address string) (NVIDIAGPU, error) {
	path := nvidiaDir + "/gpus/" + address + "/information"
	content, err := fsys.Read(File, path)
	if err != nil {
		return NVIDIAGPU{}, err
	}
	gpu := NVIDIAGPU{Model: field(content, "Model"), UUID: field(content, "GPU UUID"),
		Excluded: field(content, "GPU Excluded") == "Yes" || field(content, "Blacklisted") == "Yes"}
	if gpu.Model == "Unknown" {
		gpu.Model = ""
	}
	if strings.Contains(gpu.UUID, "?") {
		gpu.UUID = ""
	}
	if version := field(content, "Video BIOS"); !strings.Contains(version, "?") {
		gpu.VBIOS = version
	}
	minor, err := strconv.ParseUint(field(content, "Device Minor"), 10, 8)
	if err != nil && !gpu.Excluded {
		return gpu, garbled(path, content)
	}
	gpu.Minor = int(minor)
	return gpu, nil
}

// MIGInstance is a compute instance and the minors of its two files in /dev/nvidia-caps.
type MIGInstance struct{ GI, CI, GIMinor, CIMinor int }

// MIGCapabilities returns the /proc files that stand for an instance's two device files.
func MIGCapabilities(minor, gi, ci int) [2]string {
	dir := fmt.Sprintf("%s/gi%d", migDir(minor), gi)
	return [2]string{dir + "/access", fmt.Sprintf("%s/ci%d/access", dir, ci)}
}

func migDir(minor int) string { return fmt.Sprintf("%s/capabilities/gpu%d/mig", nvidiaDir, minor) }

// ReadMIG returns a GPU's compute instances. Any GPU instance, even an empty one, proves MIG mode.
func ReadMIG(fsys FS, minor int) (instances []MIGInstance, enabled bool, err error) {
	gis, err := numbered(fsys, migDir(minor), "gi")
	if Absent(err) {
		return nil, false, nil
	}
	for _, gi := range gis {
		cis, err := numbered(fsys, fmt.Sprintf("%s/gi%d", migDir(minor), gi), "ci")
		if err != nil {
			return nil, true, err
		}
		for _, ci := range cis {
			var minors [2]int
			for i, path := range MIGCapabilities(minor, gi, ci) {
				content, err := fsys.Read(File, path)
				if err != nil {
					return nil, true, err
				}
				n, err := strconv.ParseUint(field(content, "DeviceFileMinor"), 10, 20)
				if err != nil {
					return nil, true, garbled(path, content)
				}
				minors[i] = int(n)
			}
			instances = append(instances, MIGInstance{gi, ci, minors[0], minors[1]})
		}
	}
	return instances, len(gis) > 0, err
}

// ReadGPUMemoryNode returns the id and size of the NUMA node that represents a GPU's memory.
// Both are 0 unless the GPU is coherent with the processors, as on Grace Hopper and POWER9.
func ReadGPUMemoryNode(fsys FS, address string) (node, sizeMiB int, err error) {
	status, err := fsys.Read(File, nvidiaDir+"/gpus/"+address+"/numa_status")
	if Absent(err) {
		return 0, 0, nil
	}
	node, notNumber := strconv.Atoi(field(status, "Node"))
	if err != nil || notNumber != nil || node < 0 || field(status, "Status") != "online" {
		return 0, 0, err
	}
	// The node's own total is what went into MemTotal. The driver's Size, in hexadecimal, is a little more.
	name := "Node " + strconv.Itoa(node) + " MemTotal"
	sizeMiB, err = readMiB(fsys, fmt.Sprintf("%s/node%d/meminfo", numaDir, node), name)
	if size, notHex := strconv.ParseUint(strings.TrimPrefix(field(status, "Size"), "0x"), 16, 60); Absent(err) && notHex == nil {
		return node, int(size >> 20), nil
	}
	return node, sizeMiB, err
}
