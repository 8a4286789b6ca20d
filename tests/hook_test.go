package tests

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

const hookFiles = "gres.conf\nnode.conf\nnode.json\nslurmd.env"

func TestHookWritesOnlyChanges(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Put(settings, "source = kernel") // This avoids a warning on a machine without rocm-smi.
	var wg sync.WaitGroup
	results := make([]sim.Result, 6)
	for i := range results {
		wg.Go(func() { results[i] = h.Run("sh", "-c", "umask 077; gresgen apply") })
	}
	wg.Wait()
	for _, r := range results {
		equal(t, "one of several runs at once", r.String(), "exit 0\n")
	}
	equal(t, "files", h.Must("ls", "-A", "/run/gresgen"), hookFiles)
	equal(t, "node.json", h.Must(slices.Concat(asNobody, words("cat /run/gresgen/node.json"))...),
		h.Must(words("gresgen detect --format json")...))
	equal(t, "slurmd.env", h.Get("/run/gresgen/slurmd.env"), "GRESGEN_SLURMD_CONF=\"Gres=gpu:mi210:4 Feature=amd,gfx90a,vram64g\"\n")
	before := h.Must("ls", "-li", "--full-time", "/run/gresgen")
	h.Must("gresgen", "apply")
	equal(t, "files after another run", h.Must("ls", "-li", "--full-time", "/run/gresgen"), before)
}

func TestHookWaitsForTheDriver(t *testing.T) {
	t.Parallel()
	node := sim.Fixtures["mi210"]()
	early := sim.Node{CPU: node.CPU}
	for _, g := range node.AMD {
		early.Other = append(early.Other, sim.Function{PCI: g.PCI, Vendor: 0x1002, Device: g.Device, Class: 0x038000})
	}
	h := sim.Boot(t, early)
	h.Expect(0, words("gresgen apply --wait 300ms --dir /run/early"), "stopped waiting for "+sim.Address(0))
	wait := h.Start("/run/apply.log", words("gresgen apply --wait 80s")...)
	h.AwaitOutput("exit 0", "test", "-e", fragment)
	h.AddAMD(node)
	if code := wait(); code != 0 || strings.Count(h.Get(fragment), "Name=gpu") != 4 {
		t.Errorf("exit %d, with the fragment\n%s", code, h.Get(fragment))
	}
	// This would outlast the test's patience if it waited.
	boot(t, "cpu-only").Expect(0, words("gresgen apply --wait 1h"))
}

func TestHookWithBlockedReads(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Must("gresgen", "apply")
	good := h.Get(fragment)
	for i := range 4 {
		h.Block(sim.PCI(sim.Address(i), "product_name"))
	}
	h.Expect(0, words("gresgen apply --source kernel --dir /run/second"), "product_name: timed out")
	equal(t, "the fragment without product names", h.Get("/run/second/gres.conf"), good)

	h.Block(sim.KFD(3, "properties"))
	h.Put(settings, "source = kernel")
	h.Expect(4, words("gresgen apply --wait 1s"), sim.Address(1), "the last fragment stays")
	equal(t, "the kept fragment", h.Get(fragment), good)
	h.Remove("/dev/dri/renderD131")
	h.Expect(4, words("gresgen apply --wait 0"), "the fragment has no GPUs")
	contains(t, h.Get(fragment), "# No GPUs, because detection failed", "timed out")
	lacks(t, h.Get(fragment), "Name=")
}

func TestHookOnABadDisk(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Mkdir("/run/gresgen")
	h.Must(words("mount -t tmpfs -o size=64k none /run/gresgen")...)
	h.Must("gresgen", "apply")
	all := func() string { return h.Must("sh", "-c", "ls -A /run/gresgen; cat /run/gresgen/[gns]*") }
	h.Put(settings, "[types]\nmi210 = other")
	// There is room for the first of the new files, and not for the rest.
	h.Must("sh", "-c", "head -c 45056 /dev/zero >/run/gresgen/filler")
	before := all()
	h.Expect(4, words("gresgen apply"), "no space left")
	equal(t, "files on a full disk", all(), before)

	h.Must(words("mount -o remount,ro /run/gresgen")...)
	h.Expect(4, words("gresgen apply"), "read-only")
	equal(t, "files in a read-only folder", all(), before)

	h.Must(words("mount -o remount,rw /run/gresgen")...)
	h.Remove("/dev/dri/renderD131")
	h.Expect(4, words("gresgen apply --wait 0"), "no space left")
	equal(t, "a fragment that names a missing file", h.Get(fragment), "")
}

// strace kills the hook at each of the system calls with which it changes the folder.
func TestHookKilledAtAnyPoint(t *testing.T) {
	t.Parallel()
	sim.Need(t, "strace")
	h := boot(t, "mi210")
	versions := map[string]map[string]bool{}
	for _, name := range []string{"new", "old"} {
		h.Put("/run/"+name+".conf", "source = kernel\nfollow_slurm = no\n[types]\nmi210 = "+name)
		h.Must("gresgen", "apply", "--config", "/run/"+name+".conf")
		for file := range strings.Lines(hookFiles) {
			path := "/run/gresgen/" + strings.TrimSpace(file)
			if versions[path] == nil {
				versions[path] = map[string]bool{}
			}
			versions[path][h.Get(path)] = true
		}
	}
	kills := 0
	for _, call := range []string{"flock", "write", "fchmod", "fsync", "/^rename"} {
		for nth := 1; nth <= 4; nth++ {
			killed := fmt.Sprintf("strace -f -o /dev/null -e inject=%s:signal=KILL:when=%d gresgen apply --config /run/new.conf", call, nth)
			if h.Run(words(killed)...).Code != 0 {
				kills++
			}
			for path, known := range versions {
				if !known[h.Get(path)] {
					t.Errorf("killed at %s number %d, %s is neither old nor new:\n%s", call, nth, path, h.Get(path))
				}
			}
			h.Must(words("gresgen apply --config /run/old.conf")...)
			equal(t, "files after the next run", h.Must("ls", "-A", "/run/gresgen"), hookFiles)
		}
	}
	if kills < 4 {
		t.Errorf("only %d runs were killed", kills)
	}
}

func TestPodSeesItsOwnGPUs(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi250x")
	pod := h.Denying("/dev/dri/renderD128", "/dev/dri/renderD129", "/dev/dri/renderD132",
		"/dev/dri/renderD133", "/dev/dri/renderD134", "/dev/dri/renderD135")
	r := h.Expect(0, append(pod, words("gresgen apply --wait 1h")...), "runs in a cgroup that hides", sim.Address(0))
	lacks(t, r.Err, "index-shift")
	contains(t, h.Get(fragment), "renderD130 Cores=0-63 Links=-1,4 ", "renderD131 Cores=0-63 Links=4,-1 ")
	contains(t, h.Get("/run/gresgen/slurmd.env"), "Gres=gpu:mi250x:2 ")
	h.Expect(0, append(pod, words("gresgen health")...), "2 of 2 expected")
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	sim.Need(t, "setfacl")
	h := boot(t, "mi210")
	h.Configure("", "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:mi210:4")
	h.StartController()
	doctor := words("gresgen doctor")
	h.Expect(1, doctor, "amdgpu (in-kernel)", "[hook-missing]", "gres.conf does not include it")
	h.Put(sim.SlurmDir+"/gres.conf", "AutoDetect=rsmi")
	h.Expect(0, doctor, "the plugin would load /")
	h.Must("sh", "-c", "rm -f /usr/lib/librocm_smi64.so /usr/lib/*-linux-gnu/librocm_smi64.so")
	h.Expect(1, doctor, "no unversioned librocm_smi64.so", "AutoDetect=rsmi, which cannot work here")

	h.Put(sim.SlurmDir+"/gres.conf", include)
	h.Must("install", "-D", repo+"/packaging/systemd/slurmd-gresgen.conf", "/etc/systemd/system/slurmd.service.d/50-gresgen.conf")
	h.Must("gresgen", "apply")
	lacks(t, h.Expect(0, doctor, "open to all users", "included and current").Out, "warn", "FAIL")

	h.Must(words("chmod 660 /dev/dri/renderD129")...)
	h.Expect(1, doctor, "/dev/dri/renderD129: mode 0660 and group root keep ordinary users out")
	h.Must(words("setfacl -m g:users:rw /dev/dri/renderD129")...)
	h.Must(words("chgrp video /dev/kfd")...)
	h.Must(words("chmod 660 /dev/kfd")...)
	h.Expect(0, doctor, "gives access only to group users (ACL)", "/dev/kfd: mode 0660 gives access only to group video")

	h.Remove(sim.PCI(sim.Address(3), "driver"))
	h.Remove(sim.KFD(5, ""))
	h.Expect(1, doctor, "FAIL  driver", sim.Address(3), "modprobe amdgpu", "[fragment-stale]")
	h.Expect(1, words("gresgen doctor --format json"), `"format":"gresgen-doctor"`, `"code":"no-driver"`)
}
