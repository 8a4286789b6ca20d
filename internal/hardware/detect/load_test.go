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
	loads := detect.ReadLoads(t.Context(), m, detect.Options{Source: source}, detect.LoadRequest{GPUs: []gres.GPU{g}, Depth: detect.Full})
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
		{"no counter", "mi210", func(*sim.Tree) {}, []string{"Glimpse:0.25", "watts:88", "Energy:null,EnergyOf:,", "InUse:11534336"}},
		{"with one", "mi210", func(t *sim.Tree) { t.PutEnergy(first, 3, 1<<40) }, []string{"{count:1099511627776,per_unit:65536}"}},
		{"with one that may have 32 bits", "mi210", func(t *sim.Tree) { t.PutEnergy(first, 3, 7) }, []string{"longest_gap:100"}},
		{"no figure of use", "mi210", func(t *sim.Tree) { t.Remove(sim.PCI(first, "gpu_busy_percent")) },
			[]string{"Busy:{Spans:null,Counters:null,Glimpse:null}"}},
		{"a first die", "mi250x", func(*sim.Tree) {}, []string{"EnergyOf:both-dies"}},
		{"a second die", "mi250x", func(t *sim.Tree) { t.Put(sim.PCI(first, "hwmon/hwmon0/power1_average"), "0") },
			[]string{"!watts", "EnergyOf:other-die"}},
		{"a partition has its processes' memory", "mi300x-cpx", func(t *sim.Tree) {
			t.Put("/sys/class/kfd/kfd/proc/7/vram_7002", "500")
			t.Put("/sys/class/kfd/kfd/proc/8/vram_7003", "900")
		}, []string{"renderD128:{MemoryInUse:500,", "BusyIsOfWhole:true"}},
		{"a partition's own counter", "mi300x-cpx", func(t *sim.Tree) {
			t.PutCounters(first, 6,
				sim.Counters{Busy: 1, Engines: [][]uint64{{70}, {80}}})
		},
			[]string{"Busy:{Spans:null,Counters:[{count:70,per_unit:100000}],Glimpse:null},Bandwidth:{Spans:null,Counters:null",
				"BusyIsOfWhole:false"}},
		{"the limits", "mi300x", func(t *sim.Tree) { t.PutCounters(first, 7, sim.Counters{Ticks: 9, PowerLimit: 4, MemoryHeat: 5}) },
			[]string{"PowerLimited:{Spans:null,Counters:[{count:4,ticks:9,", "{count:0,ticks:9,is_32_bits:true},{count:5,"}},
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
	busy, joules, inUse, ofInstance := 0.5, 1.5, 300.0, 40.0
	device := nvml.Device{PCI: sim.Address(0), MemoryMiB: 2,
		Readings: nvml.Readings{Load: nvml.Load{Busy: &busy, Joules: &joules, MemoryInUse: &inUse,
			BusyRing: nvml.Ring{Times: []uint64{1e6, 2e6, 9e6}, Percent: []uint32{10, 20, 30}}}},
		Instances: []nvml.Instance{{GI: 1, MemoryMiB: 1, MemoryInUse: &ofInstance, GPM: &nvml.GPM{From: 1, To: 2, Tensor: &busy}}, {GI: 2}}}
	whole := gres.GPU{Vendor: gres.NVIDIA, PCI: device.PCI, Files: []string{"/dev/nvidia0"}}
	instance := whole
	instance.MIG = &gres.MIG{GPUInstance: 1}
	m := sim.Build(t, sim.Fixtures["a100"]()).Machine()

	m.Libraries = library{Status: probe.OK, NVIDIA: []nvml.Device{device}}
	sim.Match(t, loadsOf(t, m, detect.Auto, whole), "Share:0.2}],Counters:null,Glimpse:0.5", "!Share:0.1", "!Share:0.3",
		"{count:1500,per_unit:1000}", "{MemoryInUse:300,MemorySize:2097152,")
	sim.Match(t, loadsOf(t, m, detect.Auto, instance), "{MemoryInUse:40,MemorySize:1048576,Busy:{Spans:null,Counters:null,Glimpse:null}",
		"Share:0.5")
	sim.Match(t, loadsOf(t, m, detect.Kernel, whole), "ByAddress:{}", "only NVML can measure")
	m.Libraries = library{Status: probe.Hung}
	sim.Match(t, loadsOf(t, m, detect.Auto, whole), "ByAddress:{}", "NVML did not answer")
}
