package sysfs_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestAMDEnergy(t *testing.T) {
	const want = 0x0102030405060708
	tree, address := sim.Build(t, sim.Fixtures["mi210"]()), sim.Address(0)
	host := sysfs.Host{Root: tree.Root}
	if _, known := sysfs.ReadAMDEnergy(host, address); known {
		t.Error("a missing file gives a count")
	}
	for revision := 1; revision <= 9; revision++ {
		tree.PutEnergy(address, revision, want)
		if got, known := sysfs.ReadAMDEnergy(host, address); !known || got != want {
			t.Errorf("revision %d: %#x, %t", revision, got, known)
		}
		table := tree.Get(sim.PCI(address, "gpu_metrics"))
		read := func(content string) (uint64, bool) {
			return sysfs.ReadAMDEnergy(readFunc(func(sysfs.Kind, string) (string, error) { return content, nil }), address)
		}
		for length := range min(len(table), 100) {
			if got, known := read(table[:length]); known && got != want {
				t.Errorf("revision %d, cut to %d bytes: %#x", revision, length, got)
			}
		}
		for name, header := range map[string]string{"an APU's format": "\x02\x01", "revision 0": "\x01\x00", "revision 10": "\x01\x0a"} {
			if _, known := read(table[:2] + header + table[4:]); known {
				t.Errorf("%s gives a count", name)
			}
		}
		tree.PutEnergy(address, revision, math.MaxUint64)
		if _, known := sysfs.ReadAMDEnergy(host, address); known {
			t.Errorf("revision %d: the driver's mark for unknown gives a count", revision)
		}
	}
}

func TestIntelCounters(t *testing.T) {
	const i915, xe = "hwmon/hwmon3/name=i915 ", "hwmon/hwmon3/name=xe hwmon/hwmon3/energy2_input=20 hwmon/hwmon3/energy2_label=pkg "
	for _, c := range []struct{ name, files, energy, sleep string }{
		{"nothing", "", "0 false false", "0 false"},
		{"i915 with two tiles", i915 + "hwmon/hwmon3/energy1_input=10 hwmon/hwmon1/name=i915_gt0 hwmon/hwmon1/energy1_input=4 " +
			"drm/card1/gt/gt0/rc6_residency_ms=1000 drm/card1/gt/gt1/rc6_residency_ms=3000", "10 false true", "2 true"},
		{"xe with only the chip's energy, and a unit for video", xe +
			"tile0/gt0/gtidle/idle_residency_ms=500 tile0/gt1/gtidle/idle_residency_ms=9000", "20 true true", "0.5 true"},
		{"xe with the card's energy too", xe + "hwmon/hwmon3/energy1_input=30 hwmon/hwmon3/energy1_label=card", "30 false true", "0 false"},
		{"garbled", i915 + "hwmon/hwmon3/energy1_input=x drm/card1/gt/gt0/rc6_residency_ms=x", "0 false false", "0 false"},
		{"sleep is off", "drm/card1/gt/gt0/rc6_residency_ms=0", "0 false false", "0 false"},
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
	for file, bytes := range map[string]string{"7/vram_7002": "100", "7/vram_7003": "5", "8/vram_7002": "20", "8/sdma_7002": "999"} {
		tree.Put("/sys/class/kfd/kfd/proc/"+file, bytes)
	}
	if diff := cmp.Diff(map[int]int{128: 120, 129: 5, 130: 0, 131: 0}, sysfs.ReadKFDMemory(sysfs.Host{Root: tree.Root})); diff != "" {
		t.Error(diff)
	}
	tree.Remove("/sys/class/kfd/kfd/proc")
	if got := sysfs.ReadKFDMemory(sysfs.Host{Root: tree.Root}); got != nil {
		t.Errorf("%v without the folder of processes", got)
	}
}
