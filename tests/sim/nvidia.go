package sim

import (
	"fmt"
	"strings"
)

// NVMLScript is the file from which the NVML stand-in takes its answers.
const NVMLScript = "/proc/driver/nvml-stand-in"

// AddNVIDIA loads the driver for some NVIDIA GPUs, in place of any that were there.
func (t *Tree) AddNVIDIA(gpus []NVIDIA) {
	if len(gpus) == 0 {
		return
	}
	const base = "/proc/driver/nvidia"
	t.Remove(base + "/capabilities")
	t.Put("/sys/module/nvidia/version", "570.86.15")
	t.Device("/dev/nvidiactl", 255)
	busID := func(address string) string { return strings.ToUpper("0000" + address) }
	script := ""
	for _, g := range gpus {
		t.function(Function{PCI: g.PCI, Vendor: 0x10de, Device: g.Device, Class: 0x030200, NUMA: g.NUMA, Driver: "nvidia"})
		t.Put(base+"/gpus/"+g.PCI+"/information", fmt.Sprintf("Model: \t\t %s\nIRQ:   \t\t 42\n"+
			"GPU UUID: \t GPU-%08x-0a0a-0b0b-0c0c-0d0d0d0d0d0d\nBus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t %s",
			g.Model, g.Minor, g.PCI, g.Minor, map[bool]string{true: "Yes", false: "No"}[g.Excluded]))
		if node := 8 + g.Minor; g.CoherentMiB > 0 {
			t.Put(base+"/gpus/"+g.PCI+"/numa_status",
				fmt.Sprintf("Node: %d\nStatus: online\nAddress: 400000000000\nSize: %x", node, (g.CoherentMiB+512)<<20))
			dir := fmt.Sprint("/sys/devices/system/node/node", node)
			t.cpuSet(dir+"/cpumap", dir+"/cpulist", nil)
			t.Put(dir+"/meminfo", fmt.Sprintf("Node %d MemTotal:       %d kB\nNode %[1]d MemFree:        7 kB", node, g.CoherentMiB<<10))
		}
		t.Device(fmt.Sprint("/dev/nvidia", g.Minor), 1+g.Minor)
		lines := fmt.Sprintf("gpu %s %d %t %t %d\nminor %d\n", busID(g.PCI), g.Status, g.Unreachable, g.MIG, g.SwitchLinks, g.Minor)
		for _, peer := range g.Peers {
			lines += "peer " + busID(peer) + "\n"
		}
		for name, value := range g.Values {
			lines += fmt.Sprintf("%s %d\n", name, value)
		}
		t.Mkdir(fmt.Sprintf("%s/capabilities/gpu%d/mig", base, g.Minor))
		for _, i := range g.Instances {
			dir, minor := fmt.Sprintf("%s/capabilities/gpu%d/mig/gi%d", base, g.Minor, i.GI), 3+135*g.Minor+9*i.GI
			for path, minor := range map[string]int{dir: minor, fmt.Sprint(dir, "/ci", i.CI): minor + 1 + i.CI} {
				t.Put(path+"/access", fmt.Sprintf("DeviceFileMinor: %d\nDeviceFileMode: 292\nDeviceFileModify: 1", minor))
				t.Device(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", minor), 2000+minor)
			}
			lines += fmt.Sprintf("instance %d %d %d %d %d %s\n", i.GI, i.CI, i.GISlices, i.CISlices, i.MiB, i.Profile)
		}
		if !g.Excluded {
			script = lines + script // NVML promises no order.
		}
	}
	t.Put(NVMLScript, "init 0\n"+script)
}
