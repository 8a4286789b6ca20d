package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

const (
	daemonLog   = "/run/daemon.log"
	metricsFile = "/run/gresgen.prom"
)

var offBus = strings.Repeat("\xff", 256)

// watched is an idle node whose GPUs have been accepted. scontrol's calls are logged.
func watched(t *testing.T, n sim.Node, moreSettings string, lines ...string) *sim.Host {
	t.Helper()
	h := sim.Boot(t, n)
	h.Put("/run/scontrol", "#!/bin/sh\necho \"$*\" >>/run/calls\nexec scontrol \"$@\"")
	h.Must("chmod", "755", "/run/scontrol")
	h.Put(settings, "source = kernel\ninterval = 100ms\nrecheck = 0\nscontrol = /run/scontrol\ntextfile = "+metricsFile+"\n"+moreSettings)
	cluster(h, lines...)
	h.Must("gresgen", "accept")
	h.Remove("/run/calls")
	return h
}

func startDaemon(h *sim.Host, flags ...string) (wait func() int) {
	h.Remove(metricsFile)
	wait = h.Start(daemonLog, words("gresgen daemon", flags...)...)
	h.AwaitFile(metricsFile, "gresgen_last_pass")
	return wait
}

// awaitPasses returns once so many passes have begun and ended.
func awaitPasses(h *sim.Host, count int) {
	for range count + 1 {
		h.Remove(metricsFile)
		h.AwaitFile(metricsFile, "gresgen_last_pass")
	}
}

// awaitDrain waits for the state too, because Slurm 24.11 keeps the old reason on a node that has been resumed.
func awaitDrain(h *sim.Host, reason string) {
	h.Await("true", func() string {
		state := h.State()
		return fmt.Sprint(strings.HasPrefix(state, "drain") && strings.Contains(state, "|"+reason), " ", state)
	})
}

func TestEachFaultDrainsWithinTwoPasses(t *testing.T) {
	t.Parallel()
	gpu := sim.Address(2)
	node := func() sim.Node { return sim.Fixtures["modes-interleave"]() }
	for name, spoil := range map[string]func(h *sim.Host){
		"gpu-lost":          func(h *sim.Host) { h.Remove(sim.PCI(gpu, "")) },
		"gpu-lost/config":   func(h *sim.Host) { h.Put(sim.PCI(gpu, "config"), offBus) },
		"no-driver":         func(h *sim.Host) { h.Remove(sim.PCI(gpu, "driver")) },
		"no-kfd-node":       func(h *sim.Host) { h.Remove(sim.KFD(5, "")) },
		"no-device-file":    func(h *sim.Host) { h.Remove("/dev/dri/renderD144") },
		"device-file":       func(h *sim.Host) { h.Replace(sim.KFD(5, "properties"), "minor 144", "minor 145") },
		"partition-changed": func(h *sim.Host) { h.Put(sim.PCI(gpu, "current_compute_partition"), "CPX") },
		"bad-page":          func(h *sim.Host) { h.Put(sim.PCI(gpu, "ras/gpu_vram_bad_pages"), "0x00000001 : 0x00001000 : F") },
		"amdgpu-fatal":      func(h *sim.Host) { h.Log("amdgpu " + gpu + ": amdgpu: GPU reset(2) failed") },
		"ecc-uncorrectable": func(h *sim.Host) { h.Put(sim.PCI(gpu, "ras/umc_err_count"), "ue: 1\nce: 0") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			code, _, _ := strings.Cut(name, "/")
			h := watched(t, node(), "drain_uncorrectable = yes\nslurm_timeout = 60s")
			startDaemon(h, "--drain")
			spoil(h)
			awaitPasses(h, 2)
			contains(t, h.State(), "drained|", "|gresgen: "+code, " "+gpu+": ")
		})
	}
}

func TestHarmlessSignalsSendNothing(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), "drain = yes\nundrain = yes\nquiet_period = 0")
	startDaemon(h)
	h.Put(sim.PCI(sim.Address(0), "ras/umc_err_count"), "ue: 2\nce: 900\nde: 1")
	h.Put(sim.PCI(sim.Address(0), "ras/gpu_vram_bad_pages"), "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P")
	h.Put(sim.PCI(sim.Address(1), "ras/gfx_err_count"), "Query currently inaccessible")
	h.Put(sim.PCI(sim.Address(1), "current_link_width"), "4")
	h.Put(sim.PCI(sim.Address(1), "current_link_speed"), "2.5 GT/s PCIe")
	h.Remove(sim.PCI(sim.Address(2), "ras"))
	h.Remove(sim.PCI(sim.Address(2), "hwmon"))
	h.Replace(sim.KFD(2, "io_links/1/properties"), "weight 15", "weight 30")
	h.Replace(sim.KFD(3, "io_links/1/properties"), "weight 15", "weight 30")
	h.Block(sim.PCI(sim.Address(3), "ras/umc_err_count"))
	h.Block(sim.PCI(sim.Address(3), "product_name"))
	h.Log("amdgpu " + sim.Address(2) + ": amdgpu: GPU reset begin!")
	awaitPasses(h, 3)
	log := h.Get(daemonLog)
	contains(t, log, "[ecc-uncorrectable]", "[ecc-correctable]", "[ecc-deferred]", "[retired-pages]", "[link-narrow]", "[link-lost]",
		"[kernel-warning]", "timed out")
	awaitPasses(h, 30)
	equal(t, "the log after more passes", h.Get(daemonLog), log)
	equal(t, "calls to scontrol", h.Get("/run/calls"), "")
	contains(t, h.State(), "idle|")
	if threads := strings.Fields(h.Must("sh", "-c", "ls /proc/$(pgrep -x gresgen)/task")); len(threads) > 24 {
		t.Errorf("%d threads: blocked reads pile up", len(threads))
	}
}

func TestDrainLifeCycle(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), "")
	update := func(state string, more ...string) {
		h.Must(words("scontrol update nodename=c1 state="+state, more...)...)
	}
	bringBack := h.Hide(sim.PCI(sim.Address(1), ""))
	h.Expect(1, words("gresgen health"), "would drain", "3 of 4")
	equal(t, "calls without --drain", h.Get("/run/calls"), "")

	update("drain", "reason=fan [ticket 12]")
	startDaemon(h, "--drain")
	h.AwaitFile(daemonLog, "and gresgen keeps it: fan [ticket 12]")
	contains(t, h.State(), "|fan [ticket 12]")
	update("resume")
	awaitDrain(h, "gresgen: gpu-lost "+sim.Address(1))
	update("resume")
	awaitDrain(h, "gresgen: gpu-lost "+sim.Address(1))

	bringBack()
	awaitPasses(h, 3)
	contains(t, strings.Replace(h.State(), "*|", "|", 1), "drained|") // Newer Slurm marks a resumed node until it answers.
	h.Stop("KILL", "gresgen")
	h.Put("/etc/gresgen/conf.d/undrain.conf", "quiet_period = 300ms")
	startDaemon(h, "--drain", "--undrain")
	h.AwaitState("idle|")

	// A reason that an admin has added to is no longer ours.
	bringBack = h.Hide(sim.PCI(sim.Address(1), ""))
	awaitDrain(h, "gresgen: ")
	edited := h.Must(words("sinfo -h -n c1 -o %E")...) + ", keep for RMA"
	update("drain", "reason="+edited)
	bringBack()
	h.Await("cleared", func() string {
		return map[bool]string{false: "cleared"}[strings.Contains(h.Get("/var/lib/gresgen/state.json"), "reasons")]
	})
	contains(t, h.State(), "drained|", edited)
}

func TestOutageAndKill(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), "drain = yes\nundrain = yes\nquiet_period = 0")
	startDaemon(h)
	h.Stop("TERM", "slurmctld")
	bringBack := h.Hide(sim.PCI(sim.Address(0), ""))
	h.AwaitFile(daemonLog, "will try again")

	// This scontrol kills the daemon once the drain has taken effect, before it can learn so.
	h.Put("/run/scontrol", "#!/bin/sh\nscontrol \"$@\"; code=$?\ncase \"$*\" in *=drain*) pkill -9 -x gresgen;; esac\nexit $code")
	h.Must("chmod", "755", "/run/scontrol")
	h.StartController()
	awaitDrain(h, "gresgen: ")
	h.AwaitOutput("exit 1", "pgrep", "-x", "gresgen")
	bringBack()
	startDaemon(h)
	h.AwaitFile(daemonLog, "returned the node to service")
	lacks(t, h.State(), "drain")
}

func TestDrainsAreCapped(t *testing.T) {
	t.Parallel()
	h := watched(t, sim.Fixtures["mi210"](), "drain = yes\nmax_drained = 2", "NodeName=other[1-2] NodeAddr=127.0.0.[2-3]")
	h.Must("scontrol", "update", "nodename=other[1-2]", "state=drain", "reason=gresgen: as well")
	h.Remove(sim.PCI(sim.Address(0), "driver"))
	h.Expect(1, words("gresgen health"), "not draining")
	contains(t, h.State(), "idle|")
	h.Remove(sim.PCI(sim.Address(1), ""))
	h.Expect(1, words("gresgen health"), "drained the node")
	contains(t, h.State(), "|gresgen: gpu-lost "+sim.Address(1))
}

func TestHookKeepsTheFragmentOnlyBehindADrain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings           string
		drain, job, remove bool
		gpus               int
	}{
		"all conditions hold": {"drain = yes", true, true, false, 4},
		"draining is off":     {"", true, true, false, 3},
		"not drained":         {"drain = yes", false, true, false, 3},
		"no job":              {"drain = yes", true, false, false, 3},
		"a file is gone":      {"drain = yes", true, true, true, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := watched(t, sim.Fixtures["mi210"](), c.settings)
			if c.job {
				h.Start("/run/job", "srun", "--gpus=1", "sh", "-c", "echo running; sleep 600")
				h.AwaitFile("/run/job", "running")
			}
			h.Put(sim.PCI(sim.Address(3), "config"), offBus)
			if c.drain {
				h.Must("scontrol", "update", "nodename=c1", "state=drain", "reason=gresgen: lost")
			}
			if c.remove {
				h.Remove("/dev/dri/renderD131")
			}
			h.Must(words("gresgen apply --wait 0")...)
			if got := strings.Count(h.Get(fragment), "Name=gpu"); got != c.gpus {
				t.Errorf("%d GPUs in the fragment, want %d", got, c.gpus)
			}
			if c.gpus == 4 {
				h.Stop("TERM", "slurmd")
				h.Start("/run/slurmd.log", "slurmd", "-D")
				h.Expect(0, words("srun --jobid=1 --overlap echo a new step"), "a new step")
			}
		})
	}
}
