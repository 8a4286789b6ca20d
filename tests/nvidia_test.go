package tests

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/tests/sim"
)

const nvmlTarget = "nvml/targets/x86_64-linux"

// bootNVIDIA starts a node with the NVML stand-in on the loader's path.
func bootNVIDIA(t *testing.T, n sim.Node) *sim.Host {
	t.Helper()
	sim.Need(t, "gcc")
	header := tool(t, nvmlTarget+"/include")
	h := sim.Boot(t, n)
	h.Must("gcc", "-Wall", "-Werror", "-shared", "-fPIC", "-isystem", header, "-o", "/usr/lib/libnvidia-ml.so.1",
		repo+"/tests/testdata/nvml.c")
	return h
}

func TestNVIDIAsOwnStub(t *testing.T) {
	t.Parallel()
	stub := tool(t, nvmlTarget+"/lib/stubs/libnvidia-ml.so")
	library, err := dl.Open(stub)
	if err != nil {
		t.Fatal(err)
	}
	if missing := library.Missing(slices.Concat(nvml.Required, nvml.Optional)...); missing != nil {
		t.Errorf("NVIDIA's library lacks %q", missing)
	}
	h := boot(t, "a100")
	r := h.Expect(0, words("gresgen detect --format gres --nvml-lib", stub), "status 9: driver not loaded", "NVLinks, MIG profiles")
	equal(t, "the fragment", r.Out, h.Must(words("gresgen detect --format gres --source kernel")...)+"\n")
}

func TestNVLinks(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, sim.Fixtures["a100"]())
	h.Put(settings, "links = yes")
	h.Expect(0, words("gresgen detect"), "Type=a100 File=/dev/nvidia2 Cores=0-7 Links=-1,4,4,4 Flags=nvidia_gpu_env",
		"Features=nvidia,sm_80,vram40g")
	h.Expect(0, words("gresgen health --textfile /run/m.prom"), "earlier uncorrectable errors (3)")
	contains(t, h.Get("/run/m.prom"), `gresgen_gpu_power_watts{pci="0000:14:00.0"} 61.5`,
		`gresgen_library_status{library="nvml",status="ok",version="12.570.86.15"} 1`)
	h.Put("/run/snapshot", h.Must("gresgen", "snapshot"))
	lacks(t, h.Get("/run/snapshot"), "165432100000") // The serial numbers start so.
	equal(t, "the replay", h.Must(words("gresgen detect --format json --from /run/snapshot")...),
		h.Must(words("gresgen detect --format json")...))

	switched := bootNVIDIA(t, sim.Fixtures["h100-nvswitch"]())
	switched.Put(settings, "links = yes")
	switched.Expect(0, words("gresgen detect --format gres"), "Type=h100 File=/dev/nvidia2 Cores=8-15 Links=18,-1,18 ")
}

func TestJobOnAMIGSlice(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, sim.Fixtures["a100-mig"]())
	h.Put(settings, "links = yes")
	h.Expect(0, words("gresgen detect --format node"), "Gres=gpu:a100:2,gpu:a100_3g.20gb:1,gpu:a100_1c.3g.20gb:1,gpu:a100_1g.5gb:1 ",
		sim.Address(3)+": MIG mode is on")
	h.Configure(include,
		"NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:nvidia_a100:2,gpu:3g.20gb:1,gpu:1c.3g.20gb:1,gpu:1g.5gb:1")
	h.Must("gresgen", "apply")
	sliced := h.Get(fragment)
	contains(t, sliced, "Type=nvidia_a100 File=/dev/nvidia2 Cores=0-7 Links=-1,4,0,0,0 ",
		"Type=1g.5gb MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap84,/dev/nvidia-caps/nvidia-cap85 "+
			"Cores=8-15 Flags=nvidia_gpu_env")
	h.StartController()
	h.StartSlurmd()
	h.Expect(0, words("srun --gres=gpu:1g.5gb:1 gresgen verify"), "nvidia-cap85", "a100_1g.5gb")
	h.Expect(1, words("gresgen check"), "[needs-constrain]")

	for script, says := range map[string]string{"init -2": "crashed (SIGABRT", "init 18": "does not match the driver's version",
		"init 9": "failed to initialise"} {
		h.Put(sim.NVMLScript, script)
		h.Expect(0, words("gresgen apply"), says)
		equal(t, "the fragment after "+script, h.Get(fragment), sliced)
		h.Expect(0, words("gresgen health"), "5 of 5 expected")
	}
	// With nothing to remember, the slices lose their profiles and stay slices.
	h.Expect(0, words("gresgen apply --dir /run/fresh"), "[mig-profile-unknown]")
	if got := h.Get("/run/fresh/gres.conf"); strings.Count(got, "MultipleFiles=/dev/nvidia0,") != 3 ||
		strings.Contains(got, "File=/dev/nvidia0") {
		t.Errorf("want three slices of nvidia0:\n%s", got)
	}
}

func TestHookMakesNVIDIAFiles(t *testing.T) {
	t.Parallel()
	h := boot(t, "a100-mig")
	h.Remove("/dev/nvidia3")
	h.Remove("/dev/nvidia-caps/nvidia-cap85")
	h.Expect(0, words("gresgen apply --wait 200ms"), "/dev/nvidia3 is missing")
	lacks(t, h.Get(fragment), "nvidia3", "cap85")

	// A stand-in for the driver's helper.
	h.Put("/usr/bin/nvidia-modprobe", `#!/bin/sh
case $1 in
-c) touch "/dev/nvidia$2" ;;
-f) touch "/dev/nvidia-caps/nvidia-cap$(sed -n 's/DeviceFileMinor: //p' "$2")" ;;
esac`)
	h.Must("chmod", "755", "/usr/bin/nvidia-modprobe")
	h.Must(words("gresgen apply --wait 1h")...)
	contains(t, h.Get(fragment), "File=/dev/nvidia3 ", "nvidia-cap85 ")
}

func TestNVIDIAHealth(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(gpus []sim.NVIDIA)
		says  string
	}{
		"lost":           {func(g []sim.NVIDIA) { g[1].Status, g[1].Unreachable = 15, true }, sim.Address(1) + ": NVML has lost the GPU"},
		"reset required": {func(g []sim.NVIDIA) { g[0].Status = 16 }, sim.Address(0) + ": the GPU needs a reset"},
		"remap failed":   {func(g []sim.NVIDIA) { g[0].Values = map[string]int{"remap_failed": 1} }, "[remap-failed]"},
		"recovery":       {func(g []sim.NVIDIA) { g[0].Values = map[string]int{"recovery": 2} }, "asks for a reboot"},
		"fabric": {func(g []sim.NVIDIA) { g[0].Values = map[string]int{"fabric_state": 3, "fabric_status": 999} },
			"[fabric-failed]"},
		"fewer slices":  {func(g []sim.NVIDIA) { g[2].Instances = g[2].Instances[:1] }, "declare Gres=gpu:a100:2,gpu:a100_3g.20gb:1 "},
		"other profile": {func(g []sim.NVIDIA) { g[2].Instances[2].MiB = 9856 }, "[mig-changed]"},
		"MIG turned on": {func(g []sim.NVIDIA) { g[0].MIG = true }, "from a whole GPU to MIG mode without instances"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := sim.Fixtures["a100-mig"]()
			h := bootNVIDIA(t, n)
			h.Put(settings, "recheck = 0")
			h.Must("gresgen", "accept")
			h.Expect(0, words("gresgen health"), "5 of 5")
			c.spoil(n.NVIDIA)
			h.AddNVIDIA(n.NVIDIA)
			h.Expect(1, words("gresgen health"), c.says, "would drain")
		})
	}
	t.Run("the library alone", func(t *testing.T) {
		t.Parallel()
		h := bootNVIDIA(t, sim.Fixtures["a100"]())
		h.Must("gresgen", "accept")
		h.Put(sim.NVMLScript, "init -1")
		h.Expect(0, words("gresgen health --timeout 3s"), "[library-hung]")
		h.Put(sim.NVMLScript, "init 18")
		h.Expect(0, words("gresgen health"), "[library-mismatch]")
		h.Put(settings, "drain_mismatch = yes")
		h.Expect(1, words("gresgen health"), "[library-mismatch]")
	})
}

func TestBothVendors(t *testing.T) {
	t.Parallel()
	h := boot(t, "both-vendors")
	h.Put(settings, "vendor = all")
	cluster(h)
	contains(t, h.State(), "gpu:mi210:2", "gpu:l40s:2")
	h.Expect(1, words("gresgen check"), "two vendors")
	h.Replace(sim.SlurmDir+"/slurm.conf", "task/none", "task/cgroup")
	h.Put(sim.SlurmDir+"/cgroup.conf", "ConstrainDevices=yes")
	h.Expect(0, words("gresgen check"), "0 errors")
}

func TestHookGivesNVMLTime(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, sim.Fixtures["a100-mig"]())
	h.Replace(sim.NVMLScript, "init 0", "init 0\ndelay 7")
	h.Must("gresgen", "apply")
	contains(t, h.Get(fragment), "Type=a100_1g.5gb ")
}

func TestGPUsThatNVMLCannotReach(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	h := bootNVIDIA(t, n)
	h.Must("gresgen", "accept")
	n.NVIDIA[3].Status, n.NVIDIA[3].Unreachable = 999, true
	h.AddNVIDIA(n.NVIDIA[1:]) // The driver still lists the first, and NVML does not.
	h.Expect(0, words("gresgen apply"), "[gpu-unreachable]")
	lacks(t, h.Get(fragment), "nvidia2 ", "nvidia1 ")
	contains(t, h.Get(fragment), "nvidia3 ", "nvidia0 ")
	h.Expect(1, words("gresgen health"), "[gpu-unreachable]", "would drain")

	_, findings := findingsOf(t, h, "detect", h.Denying("/dev/nvidia2", "/dev/nvidia1")...)
	if gres.HasError(findings) {
		t.Errorf("inside a cgroup: %v", findings)
	}
}

func TestMIGProfilesComeFromTheName(t *testing.T) {
	t.Parallel()
	h := bootNVIDIA(t, sim.Node{CPU: sim.Fixtures["a100"]().CPU,
		NVIDIA: []sim.NVIDIA{{PCI: sim.Address(0), Model: "NVIDIA H200", Device: 0x2335, MIG: true, Instances: []sim.Instance{
			{GI: 7, GISlices: 1, CISlices: 1, MiB: 16384, Profile: "1g.18gb"},
			{GI: 8, GISlices: 1, CISlices: 1, MiB: 16384, Profile: "1g.18gb+me"}}}}})
	h.Expect(0, words("gresgen detect --format node"), "Gres=gpu:h200_1g.18gb:1,gpu:h200_1g.18gb+me:1 ")
	for _, declared := range []string{"gpu:h200_1g.16gb:2", "gpu:1g.16gb:2", "gpu:1g.18gb:2", "gpu:1g.18gb:1,gpu:1g.18gb+me:1"} {
		h.Put("/run/slurm.conf", "NodeName=c1 Gres="+declared)
		h.Expect(0, words("gresgen detect --format node --slurm-conf /run/slurm.conf"), "Gres="+declared+" ")
	}
	h.Put("/run/slurm.conf", "GresTypes=gpu\nTaskPlugin=task/cgroup\nNodeName=c1 Gres=gpu:2g.35gb:2")
	h.Put("/run/cgroup.conf", "ConstrainDevices=yes")
	wrongTypes := strings.NewReplacer("h200_1g.18gb+me", "2g.35gb", "h200_1g.18gb", "2g.35gb")
	h.Put("/run/gres.conf", wrongTypes.Replace(h.Must(words("gresgen detect --format gres")...)))
	h.Put(settings, "slurm_conf = /run/slurm.conf\ncores = no")
	h.Expect(1, words("gresgen check"), "[mig-type]")
}

func TestNVMLIsTheEvidenceForItsOwnFaults(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	h := bootNVIDIA(t, n)
	h.Put(settings, "recheck = 0\ndrain = yes\nundrain = yes\nquiet_period = 0")
	cluster(h)
	n.NVIDIA[0].Status = 16
	h.AddNVIDIA(n.NVIDIA)
	h.Expect(1, words("gresgen health"), "drained the node")
	h.Expect(0, words("gresgen health --nvml-lib /nonexistent"), "[undrain-waits]")
	contains(t, h.State(), "|gresgen: reset-required")
	n.NVIDIA[0].Status, n.NVIDIA[0].Values = 0, map[string]int{"remap_pending": 1, "fabric_state": 2}
	h.AddNVIDIA(n.NVIDIA)
	h.Expect(0, words("gresgen health"), "[remap-pending]", "[fabric-pending]", "returned the node")

	n.NVIDIA[1].Values = map[string]int{"pid": 1}
	h.AddNVIDIA(n.NVIDIA)
	h.Put(settings, "epilog_wait = 0")
	h.Expect(0, words("SLURM_JOB_ID=3 SLURM_JOB_GPUS=0 gresgen epilog"))
	h.Expect(1, words("SLURM_JOB_ID=3 SLURM_JOB_GPUS=1 gresgen epilog"), sim.Address(1)+": pid 1 still holds 5.0 GiB")

	// A vGPU's driver reserves much of its memory, which is no leftover.
	n.NVIDIA[1].Values = map[string]int{"used_mib": 0, "reserved_mib": 8000, "fabric_state": 3, "fabric_health": 0x111}
	n.NVIDIA[2].Values = map[string]int{"fabric_state": 3, "fabric_health": 0x121, "slowdown": 0x48}
	n.NVIDIA[3].Values = map[string]int{"fabric_state": 3, "fabric_health": 0x322}
	h.AddNVIDIA(n.NVIDIA)
	h.Expect(0, words("SLURM_JOB_ID=3 SLURM_JOB_GPUS=1 gresgen epilog"))
	h.Expect(1, words("gresgen health"), sim.Address(1)+": the GPU's route", sim.Address(2)+": the GPU's NVLink bandwidth is degraded",
		"slowed down by its temperature", sim.Address(3)+": the NVLink fabric is wrongly configured")
}

func TestDaemonSparesGPUsWithoutPersistence(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	n.NVIDIA[0].Values = map[string]int{"transient": 1}
	h := bootNVIDIA(t, n)
	h.Expect(1, words("gresgen doctor --slurm-conf /dev/null"), "warn  driver", "[no-persistence]")
	h.Put(settings, "interval = 10ms\ntextfile = "+metricsFile)
	h.Remove("/run/nvml-starts")
	startDaemon(h)
	awaitPasses(h, 10)
	h.Stop("TERM", "gresgen")
	passes, _ := strconv.Atoi(regexp.MustCompile(`(?m)^gresgen_passes_total (\d+)`).FindStringSubmatch(h.Get(metricsFile))[1])
	if starts := strings.Count(h.Get("/run/nvml-starts"), "start"); starts > passes/20+2 {
		t.Errorf("NVML started %d times in %d passes", starts, passes)
	}
}

func TestOldAndNewCallsOfNVML(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	n.NVIDIA[0].Values = map[string]int{"old_driver": 1, "fabric_state": 3, "fabric_health": 0x121}
	n.NVIDIA[1].Values = map[string]int{"fabric_state": 3, "fabric_summary": 2}
	h := bootNVIDIA(t, n)
	h.Expect(0, words("gresgen health --textfile /run/m.prom"), sim.Address(0)+": the GPU's NVLink bandwidth is degraded",
		sim.Address(1)+": the driver calls the GPU's NVLink fabric unhealthy")
	contains(t, h.Get("/run/m.prom"), `celsius{pci="`+sim.Address(0)+`"} 36`, `celsius{pci="`+sim.Address(1)+`"} 37`)
}

func TestACallThatStallsOnOneGPU(t *testing.T) {
	t.Parallel()
	const onItsHandle, onItsPower = 1, 2
	n := sim.Fixtures["a100-mig"]()
	h := bootNVIDIA(t, n)
	h.Put(settings, "links = yes")
	h.Must("gresgen", "apply")
	whole := h.Get(fragment)
	h.Put(settings, "links = yes\nrecheck = 0\nlibrary_timeout = 2s")
	for _, stall := range []int{onItsHandle, onItsPower} {
		n.NVIDIA[2].Values, n.NVIDIA[0].Values = map[string]int{"stall": stall}, map[string]int{"remap_failed": 1}
		h.AddNVIDIA(n.NVIDIA)
		h.Expect(1, words("gresgen health"), sim.Address(2)+": NVML did not answer in time for the GPU",
			sim.Address(0)+": a bad memory row could not be remapped", "5 of 5 expected GPUs present; 1 error")
	}
	h.Must("gresgen", "apply")
	equal(t, "the fragment", h.Get(fragment), whole)
}
