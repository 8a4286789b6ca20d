package tests

import (
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

const undrains = "drain = yes\nundrain = yes\nquiet_period = 300ms\n"

func TestAsleepIsNotWell(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), undrains+"drain_uncorrectable = yes")
	startDaemon(h)
	gpu := sim.Address(3)
	h.Put(sim.PCI(gpu, "ras/umc_err_count"), "ue: 3\nce: 0")
	awaitDrain(h, "gresgen: ecc-uncorrectable")
	h.Put(sim.PCI(gpu, "power/runtime_status"), "suspended")
	awaitPasses(h, 10)
	contains(t, h.State(), "drained")
	h.Put(sim.PCI(gpu, "ras/umc_err_count"), "ue: 0\nce: 0")
	h.Put(sim.PCI(gpu, "power/runtime_status"), "active")
	h.AwaitState("idle|")
}

func TestApplyByHandIsNoCure(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["mi210"]()
	h := watched(t, n, "drain = yes\nundrain = yes\nquiet_period = 0")
	n.AMD = append(n.AMD[1:], n.AMD[0])
	h.AddAMD(n)
	for range 3 {
		h.Expect(1, words("gresgen health"), "[order-changed]")
		h.Must("gresgen", "apply")
	}
	h.Stop("TERM", "slurmd")
	h.Must("gresgen", "apply")
	equal(t, "files", h.Must("ls", "-A", "/run/gresgen"), hookFiles)
	h.Expect(0, words("gresgen health"), "returned the node")
}

func TestStatelessNodeReturns(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), undrains)
	bringBack := h.Hide(sim.PCI(sim.Address(1), ""))
	h.Expect(1, words("gresgen health"), "drained the node")
	contains(t, h.Must("sinfo", "-Rh"), "gresgen: gpu-lost")
	h.Expect(2, words("gresgen accept"), "has 3 GPUs, but 4 are declared")
	bringBack()
	h.Remove("/var/lib/gresgen")
	startDaemon(h)
	h.AwaitState("idle|")
}

func TestReferenceNamesTheMissingGPU(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Put("/run/snapshot", h.Must(words("gresgen snapshot --node-name g001")...))
	h.Must(words("gresgen accept --from /run/snapshot")...)
	pull(h, 3)
	h.Put(settings, "recheck = 0")
	h.Expect(1, words("gresgen health"), sim.Address(3)+": the GPU is gone")
	h.Expect(1, words("gresgen doctor"), "FAIL  health", sim.Address(3)+": the GPU is gone")
}

func TestPortDrains(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi250x"](), undrains+"drain_network = yes")
	startDaemon(h)
	h.Put(sim.Port("mlx5_1", "state"), "1: DOWN")
	h.AwaitState("mlx5_1 port 1 is down")
	h.Put(sim.Port("mlx5_1", "state"), "4: ACTIVE")
	h.AwaitState("idle|")
}
