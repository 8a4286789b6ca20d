package detect_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/tests/sim"
)

func loadsOf(t *testing.T, m detect.Machine, source detect.Source, g gres.GPU) string {
	loads := detect.ReadLoads(t.Context(), m, detect.Options{Source: source}, []gres.GPU{g}, nil)
	text, err := json.Marshal(loads)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), `"`, "")
}

func TestAMDLoads(t *testing.T) {
	first := sim.Address(0)
	for _, c := range []struct {
		name, fixture string
		change        func(*sim.Tree)
		want          []string
	}{
		{"without a counter", "mi210", func(*sim.Tree) {}, []string{"Busy:0.25,Watts:88,Energy:null,EnergyOf:,", "InUse:11534336"}},
		{"with one", "mi210", func(t *sim.Tree) { t.PutEnergy(first, 3, 1<<40) }, []string{"{count:1099511627776,per_joule:65536}"}},
		{"with one that may have 32 bits", "mi210", func(t *sim.Tree) { t.PutEnergy(first, 3, 7) }, []string{"longest_gap:100"}},
		{"no figure of use", "mi210", func(t *sim.Tree) { t.Remove(sim.PCI(first, "gpu_busy_percent")) }, []string{"Busy:null"}},
		{"a first die", "mi250x", func(*sim.Tree) {}, []string{"EnergyOf:both-dies"}},
		{"a second die", "mi250x", func(t *sim.Tree) { t.Put(sim.PCI(first, "hwmon/hwmon0/power1_average"), "0") },
			[]string{"Watts:null", "EnergyOf:other-die"}},
		{"a partition has its processes' memory", "mi300x-cpx", func(t *sim.Tree) {
			t.Put("/sys/class/kfd/kfd/proc/7/vram_7002", "500")
			t.Put("/sys/class/kfd/kfd/proc/8/vram_7003", "900")
		}, []string{"renderD128:{InUse:500,"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			tree := sim.Build(t, sim.Fixtures[c.fixture]())
			node, _ := run(t, tree, library{}, detect.Options{Source: detect.Kernel})
			c.change(tree)
			sim.Match(t, loadsOf(t, tree.Machine(), detect.Auto, node.GPUs[0]), c.want...)
		})
	}
}

func TestNVIDIALoads(t *testing.T) {
	busy, joules, inUse, ofInstance, persistent := 0.5, 1.5, 300.0, 40.0, false
	device := nvml.Device{PCI: sim.Address(0), MemoryMiB: 2, Persistent: &persistent,
		Readings:  nvml.Readings{Busy: &busy, Joules: &joules, MemoryInUse: &inUse},
		Instances: []nvml.Instance{{GI: 1, MemoryMiB: 1, MemoryInUse: &ofInstance}, {GI: 2}}}
	whole := gres.GPU{Vendor: gres.NVIDIA, PCI: device.PCI, Files: []string{"/dev/nvidia0"}}
	instance := whole
	instance.MIG = &gres.MIG{GPUInstance: 1}
	m := sim.Build(t, sim.Fixtures["a100"]()).Machine()

	m.Libraries = library{Status: probe.OK, NVIDIA: []nvml.Device{device}}
	sim.Match(t, loadsOf(t, m, detect.Auto, whole), "Busy:0.5", "{count:1500,per_joule:1000}", "{InUse:300,Size:2097152}", "Costly:true")
	sim.Match(t, loadsOf(t, m, detect.Auto, instance), "{InUse:40,Size:1048576}")
	sim.Match(t, loadsOf(t, m, detect.Kernel, whole), "Busy:null", "only NVML can measure")
	m.Libraries = library{Status: probe.Hung}
	sim.Match(t, loadsOf(t, m, detect.Auto, whole), "Busy:null", "NVML did not answer")
}
