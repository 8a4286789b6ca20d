package tests

import (
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestIntelCards(t *testing.T) {
	t.Parallel()
	h := boot(t, "intel-max")
	h.Put(settings, "recheck = 0")
	cluster(h)
	contains(t, h.Get(fragment), "\nName=gpu Type=max_1550 File=/dev/dri/renderD130 Cores=0-7 Flags=intel_gpu_env\n"+
		"Name=gpu Type=max_1550 File=/dev/dri/renderD129 ")
	h.Expect(1, words("srun --gpus=2 gresgen verify"), "[tiles]", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE")
	h.Expect(0, words("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE srun --gpus=2 gresgen verify"), "ok: the runtime")
	h.Expect(0, []string{"sh", "-c", "gresgen snapshot | gresgen merge"}, "4 × max_1550")

	h.Replace(sim.SlurmDir+"/slurm.conf", "max_1550", "intel(r)_data_center_gpu_max_1550")
	h.Expect(0, words("gresgen detect --format gres"), "Type=intel(r)_data_center_gpu_max_1550 ")
	h.Must("gresgen", "accept")
	h.Remove(sim.PCI(sim.Address(2), "driver"))
	h.Expect(1, words("gresgen health"), sim.Address(2), "[no-driver]")
}

func TestIntelChangesNoOtherNode(t *testing.T) {
	t.Parallel()
	intel := sim.Fixtures["intel-max"]().Other
	for i := range intel {
		intel[i].PCI, intel[i].Render = strings.Replace(intel[i].PCI, "0000", "0001", 1), 200+i
	}
	intel[4].Driver, intel[4].Render = "", 0
	for fixture, added := range map[string][]sim.Function{"cpu-only": intel[:1], "mi210": intel, "a100": intel} {
		n := sim.Fixtures[fixture]()
		apply := func(n sim.Node) (*sim.Host, string) {
			h := sim.Boot(t, n)
			// This would outlast the test's patience if it waited for the card without a driver.
			applied := h.Run(words("gresgen apply --source kernel --wait 1h")...)
			return h, applied.String() + h.Get(fragment) + h.Get("/run/gresgen/node.conf")
		}
		_, want := apply(n)
		n.Other = append(n.Other, added...)
		h, got := apply(n)
		equal(t, fixture, got, want)
		if len(added) > 1 {
			h.Put(settings, "vendor = intel")
			h.Expect(0, words("gresgen detect --format node"), "Gres=gpu:max_1550:3 ")
		}
	}
}
