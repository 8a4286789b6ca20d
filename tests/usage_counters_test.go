package tests

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestAMDsLibraryReadsTheSameCounters(t *testing.T) {
	t.Parallel()
	sim.Need(t, "gcc")
	rocm, h := tool(t, "rocm-smi-7.0.2"), boot(t, "mi300x")
	h.Must("gcc", "-isystem", rocm+"/include", "-o", "/run/counters", repo+"/tests/testdata/rsmi_counters.c",
		"-L"+rocm+"/lib", "-Wl,-rpath,"+rocm+"/lib", "-Wl,--allow-shlib-undefined", "-lrocm_smi64")
	for revision := 1; revision <= 8; revision++ {
		h.PutCounters(sim.Address(0), revision, sim.Counters{Energy: firstCount, Busy: 11, MemoryBusy: 12, Ticks: 13, PowerLimit: 14,
			SocketHeat: 15, MemoryHeat: 16, Engines: [][]uint64{{17, 18}, {19, 20}}})
		c := sysfs.ReadAMDCounters(sysfs.Host{Root: h.Root}, sim.Address(0), 2)
		ours := fmt.Sprint(*c.Energy, *c.Busy, *c.MemoryBusy)
		if revision >= 6 {
			ours += " " + fmt.Sprint(*c.Ticks, *c.PowerLimit, c.HeatLimits, c.Engines[0][0], c.Engines[1][1])
		}
		equal(t, fmt.Sprint("revision ", revision), ours, h.Must("/run/counters"))
	}
}

// near demands a share within some points of the truth.
func near(t *testing.T, what string, got *float64, want, points float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is unknown, want %g", what, want)
	} else if math.Abs(*got-want) > points/100 {
		t.Errorf("%s is %g, want %g", what, *got, want)
	}
}

// withValues gives each of a node's NVIDIA GPUs some answers of the stand-in.
func withValues(fixture string, values map[string]int) sim.Node {
	n := sim.Fixtures[fixture]()
	for i := range n.NVIDIA {
		n.NVIDIA[i].Values = values
	}
	return n
}

// measured runs jobs together until each has been measured for some seconds, and returns the first GPU of each.
func (r recording) measured(seconds int, requests ...string) (gpus []usage.GPU) {
	var ids []string
	for _, request := range requests {
		ids = append(ids, r.submit(request))
	}
	r.Must("sleep", fmt.Sprint(seconds))
	r.end(ids...)
	for _, id := range ids {
		gpus = append(gpus, r.jobs(id)[0].GPUs[0])
	}
	return gpus
}

func TestUseFromNVMLsRing(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, withValues("a100", map[string]int{"period": 500, "busy": 40, "capped": 30}))
	g := startRecording(t, h, "usage_interval = 1s").measured(15, "--gpus=1")[0]
	near(t, "use", g.Busy, 0.4, 3) // The job's ends fall anywhere in a period, which can add 0.2 s of work.
	near(t, "memory traffic", g.MemoryBandwidth, 0.2, 2)
	near(t, "the time at the power limit", g.PowerLimited, 0.3, 5)
	near(t, "the time at the heat limit", g.HeatLimited, 0, 0)
	if g.Tensor != nil {
		t.Errorf("without GPM, the use of the matrix units is %g", *g.Tensor)
	}
}

func TestEachMIGInstanceHasItsOwnUse(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, withValues("a100-mig", map[string]int{"gpm": 1}))
	r := startRecording(t, h, "usage_interval = 400ms")
	for i, g := range r.measured(5, "--gres=gpu:a100:1", "--gres=gpu:a100_3g.20gb:1", "--gres=gpu:a100_1g.5gb:1") {
		if i > 0 {
			near(t, "the use of "+g.Type, g.Busy, []float64{1: 0.61, 2: 0.69}[i], 0.1)
		}
		near(t, "the matrix units of "+g.Type, g.Tensor, 0.3, 0.1)
	}
	r.Await("no child", func() string { return cmp.Or(h.Run(words("pgrep -f __watch")...).Out, "no child") }) // It would block a reset.

	h.Must("cp", "/bin/sleep", "/run/nv-hostengine")
	h.Start("/run/dcgm.log", "/run/nv-hostengine", "600")
	if g := r.measured(5, "--gres=gpu:a100:1")[0]; g.Tensor != nil || g.Busy == nil {
		t.Errorf("beside DCGM: %+v", g)
	}
}
