package sysfs_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestIntelCounters(t *testing.T) {
	const i915, xe = "hwmon/hwmon3/name=i915 ", "hwmon/hwmon3/name=xe hwmon/hwmon3/energy2_input=20 hwmon/hwmon3/energy2_label=pkg "
	for _, c := range []struct{ name, files, energy, sleep string }{
		{"nothing", "", "0 false false", "0 0"},
		{"i915 with two tiles", i915 + "hwmon/hwmon3/energy1_input=10 hwmon/hwmon1/name=i915_gt0 hwmon/hwmon1/energy1_input=4 " +
			"drm/card1/gt/gt0/rc6_residency_ms=1000 drm/card1/gt/gt1/rc6_residency_ms=3000", "10 false true", "4000 2"},
		{"xe with only the chip's energy, and a unit for video", xe +
			"tile0/gt0/gtidle/idle_residency_ms=500 tile0/gt1/gtidle/idle_residency_ms=9000", "20 true true", "500 1"},
		{"xe with the card's energy too", xe + "hwmon/hwmon3/energy1_input=30 hwmon/hwmon3/energy1_label=card", "30 false true", "0 0"},
		{"garbled", i915 + "hwmon/hwmon3/energy1_input=x drm/card1/gt/gt0/rc6_residency_ms=x", "0 false false", "0 0"},
		{"sleep is off", "drm/card1/gt/gt0/rc6_residency_ms=0", "0 false false", "0 1"},
	} {
		tree := sim.Build(t, sim.Fixtures["intel-max"]())
		for _, file := range strings.Fields(c.files) {
			name, value, _ := strings.Cut(file, "=")
			tree.Put(sim.PCI(sim.Address(0), name), value)
		}
		host := sysfs.Host{Root: tree.Root}
		energy, sleep := fmt.Sprint(sysfs.ReadIntelEnergy(host, sim.Address(0))), fmt.Sprint(sysfs.ReadIntelSleep(host, sim.Address(0)))
		if energy != c.energy || sleep != c.sleep {
			t.Errorf("%s: energy %s and sleep %s; want %s and %s", c.name, energy, sleep, c.energy, c.sleep)
		}
	}
}

func TestKFDMemory(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	expect := func(when string, want map[int]int) {
		memory, got := sysfs.ReadKFDMemory(sysfs.Host{Root: tree.Root}), map[int]int{}
		for minor := 128; minor < 132; minor++ {
			if bytes, known := memory.On(minor); known {
				got[minor] = bytes
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", when, diff)
		}
	}
	for file, bytes := range map[string]string{"7/vram_7002": "100", "7/vram_7003": "5", "8/vram_7002": "20", "8/sdma_7002": "999"} {
		tree.Put("/sys/class/kfd/kfd/proc/"+file, bytes)
	}
	expect("with two processes", map[int]int{128: 120, 129: 5, 130: 0, 131: 0})
	tree.Remove("/sys/class/kfd/kfd/proc/7")
	tree.Remove("/sys/class/kfd/kfd/proc/8")
	expect("with none", map[int]int{128: 0, 129: 0, 130: 0, 131: 0})
	tree.Remove("/sys/class/kfd/kfd/proc")
	expect("without the folder of processes", map[int]int{})
}

func TestAMDCounters(t *testing.T) {
	tree, address := sim.Build(t, sim.Fixtures["mi210"]()), sim.Address(0)
	read := func(content string) string {
		file := readFunc(func(sysfs.Kind, string) (string, error) { return content, nil })
		text, _ := json.Marshal(sysfs.ReadAMDCounters(file, address, 2))
		return strings.ReplaceAll(string(text), `"`, "")
	}
	nothing := read("")
	counters := sim.Counters{Energy: 1 << 40, Busy: 1, MemoryBusy: 2, Ticks: 3, PowerLimit: 4, SocketHeat: 5, MemoryHeat: 6,
		Engines: [][]uint64{{7, 8}, {9, 10}}}
	for revision := 1; revision <= 9; revision++ {
		tree.PutCounters(address, revision, counters)
		table, want := tree.Get(sim.PCI(address, "gpu_metrics")), "Ticks:3,PowerLimit:4,HeatLimits:[5,6],Engines:[[7,8],[9,10]]}"
		if revision < 6 {
			want = "Ticks:null,PowerLimit:null,HeatLimits:null,Engines:null}"
		}
		sim.Match(t, read(table), "{Energy:1099511627776,Busy:1,MemoryBusy:2,"+want)
		for length := range min(len(table), 96) {
			if got := read(table[:length]); got != nothing && revision < 9 {
				t.Errorf("revision %d, cut to %d bytes: %s", revision, length, got)
			}
		}
		for name, header := range map[string]string{"an APU's format": "\x02\x01", "revision 0": "\x01\x00", "revision 10": "\x01\x0a"} {
			if got := read(table[:2] + header + table[4:]); got != nothing {
				t.Errorf("%s gives %s", name, got)
			}
		}
		tree.PutCounters(address, revision, sim.Counters{Energy: math.MaxUint64, Busy: math.MaxUint32})
		sim.Match(t, read(tree.Get(sim.PCI(address, "gpu_metrics"))), "{Energy:null,Busy:null,MemoryBusy:0,")
	}
	if got := read("\x80\x01\x01\x06" + strings.Repeat("\x01", 380)); got != nothing {
		t.Errorf("an early revision 6 of 384 bytes gives %s", got)
	}
}
