package tests

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gresgen/gresgen/internal/job/verify"
	"github.com/gresgen/gresgen/tests/sim"
)

const (
	runtimeScript, runtimeLog = "/run/runtime-stand-in", "/run/runtime-stand-in.log"
	cudaTarget                = "cuda/targets/x86_64-linux"
	allIsWell                 = "ok: the runtime will use the job's GPUs and no others\n"
	// The faults of tests/testdata/runtime.c.
	hang, crash, wrongByte, slow, noCopy = "-1", "-2", "-3", "-4", "-5"
)

// addRuntime installs the stand-in for the node's runtime. The function that it returns adds lines to the list of the node's GPUs.
func addRuntime(t *testing.T, h *sim.Host, n sim.Node) (script func(lines ...string)) {
	t.Helper()
	sim.Need(t, "gcc")
	gcc, gpus := words("gcc -Wall -Werror -shared -fPIC", repo+"/tests/testdata/runtime.c", "-isystem"), ""
	if len(n.NVIDIA) > 0 {
		h.Must(append(gcc, tool(t, cudaTarget+"/include"), "-o", "/usr/lib/libcuda.so.1")...)
	} else {
		h.Must(append(gcc, tool(t, "hip/usr/include"), "-DHIP", "-o", "/usr/lib/libamdhip64.so.6")...)
		for _, g := range n.AMD {
			gpus += "gpu " + g.PCI + "\n"
		}
	}
	for _, g := range n.NVIDIA {
		gpus += fmt.Sprintf("gpu %s GPU-%08x-0a0a-0b0b-0c0c-0d0d0d0d0d0d\n", strings.ToUpper(g.PCI), g.Minor)
	}
	script = func(lines ...string) {
		h.Put(runtimeScript, gpus+strings.Join(lines, "\n")+"\n")
		h.Put(runtimeLog, "")
	}
	script()
	return script
}

// realHIP returns the folder of this Debian release's libamdhip64, where tests/on-debian or .ci/run has put it.
func realHIP(t *testing.T) string {
	t.Helper()
	if found, _ := filepath.Glob("/opt/own-hip/libamdhip64.so*"); found != nil { // The pattern is valid.
		return "/opt/own-hip"
	}
	return tool(t, "hip/usr/lib/x86_64-linux-gnu")
}

// copied returns the stand-in's copies, each kind and GPU once.
func copied(h *sim.Host) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(strings.TrimSpace(h.Get(runtimeLog)), "\n"))), ", ")
}

var buildNodeTester sync.Once

// testNode returns the command that runs the test before a node's return.
func testNode(t *testing.T) []string {
	t.Helper()
	program := filepath.Join(binDir, "hardware")
	buildNodeTester.Do(func() {
		run(t, repo, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", program, "./tests/hardware")
	})
	return []string{program, "-runtime"}
}

func TestVerifyAsksTheRuntime(t *testing.T) {
	t.Parallel()
	for fixture, c := range map[string]struct{ variable, start, alloc, write string }{
		"a100":  {"CUDA_VISIBLE_DEVICES", "cuInit", "cuMemAlloc_v2", "cuMemcpyHtoD_v2"},
		"mi210": {"ROCR_VISIBLE_DEVICES", "hipInit", "hipMalloc", "hipMemcpy"},
	} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			n := sim.Fixtures[fixture]()
			h := sim.Boot(t, n)
			job := words("SLURM_JOB_ID=1 SLURM_STEP_GPUS=1,2 " + c.variable + "=1,2 gresgen verify")
			h.Expect(0, job, "was not found, so the runtime's GPUs are only predicted", allIsWell)

			script := addRuntime(t, h, n)
			lacks(t, h.Expect(0, job, "COPY TO GPU", " GB/s\n  according to /usr/lib/lib", allIsWell).Out, "predicted", "may print")
			equal(t, "the copies", copied(h), "read 1, read 2, write 1, write 2")
			var result verify.Result
			if err := json.Unmarshal([]byte(h.Must(append(job, "--format", "json")...)), &result); err != nil || result.Predicted ||
				len(result.Copies) != 2 || result.Copies[1].PCI != sim.Address(2) || result.Copies[1].FromGPU <= 0 {
				t.Errorf("%v: %+v", err, result)
			}

			script()
			h.Expect(1, words("SLURM_JOB_ID=1 SLURM_STEP_GPUS=1 gresgen verify"), "[job-gpu-foreign]")
			equal(t, "the copies, with other jobs' GPUs in sight", copied(h), "read 1, write 1")

			for fault, want := range map[string]string{
				"read 2 " + wrongByte: "read back wrong bytes: 1 of 2097152 words differ",
				"write 2 " + noCopy:   "read back wrong bytes",
				"write 2 " + crash:    "crashed in " + c.write + " (SIGSEGV)",
				c.alloc + " 2 2":      c.alloc + " returned error 2",
			} {
				script("fault " + fault)
				lacks(t, h.Expect(1, job, "error: "+sim.Address(2)+": the copy to ", want, "[runtime-failed]").Out, allIsWell)
			}
			script("fault write 2 " + hang)
			h.Put(settings, "library_timeout = 3s")
			h.Expect(1, job, sim.Address(2)+": the copy to ", "hung: "+c.write+" had not returned")
			h.Expect(1, words("pgrep -f __runtime"))
			script("fault " + c.start + " -1 " + crash)
			h.Expect(1, job, "cannot start", "crashed in "+c.start)
			h.Expect(0, append(job, "--source", "kernel"), "source = kernel loads no library", allIsWell)
		})
	}
}

func TestVerifyOnATroubledCUDANode(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	h := bootTiny(t, n)
	script := addRuntime(t, h, n)
	cluster(h)
	job := words("srun --gpus=2 gresgen verify")

	h.Expect(0, []string{"sh", "-c", "gresgen __runtime nvidia /usr/lib/libcuda.so.1 3>&1 4</dev/null"},
		`"uuid":"00000001-0a0a-0b0b-0c0c-0d0d0d0d0d0d"`) // It tells MIG instances apart.

	script("fault cuInit -1 802")
	h.Expect(1, job, "cuInit returned error 802 (CUDA_ERROR_SYSTEM_NOT_READY); usually Fabric Manager", "fix: start nvidia-fabricmanager")
	script("fault write 1 " + slow)
	h.Expect(0, job, "warning: "+sim.Address(1), "[runtime-slow]", allIsWell)
	script("exclusive")
	r := h.Expect(0, words("srun --overcommit -n6 --gpus=2 gresgen verify"))
	if strings.Count(r.Out, allIsWell) != 6 || strings.Count(r.Out, "GB/s") != 2*(2+5) {
		t.Errorf("want rank 0 to copy to both GPUs, and each other rank to one:\n%s", r)
	}

	// NVIDIA's own stub has every function, and comes first for a user whose module has put it there.
	h.Must("install", "-D", tool(t, cudaTarget+"/lib/stubs/libcuda.so"), "/run/stubs/libcuda.so.1")
	h.Expect(1, append(words("LD_LIBRARY_PATH=/run/stubs"), job...), "error 34", "the toolkit's stub")
	script()
	h.Must(words("chown -R nobody /run/stubs")...)
	h.Expect(0, append(words("LD_LIBRARY_PATH=/run/stubs"), job...), "according to /usr/lib/libcuda.so.1")
	h.Expect(1, slices.Concat(asNobody, words("env LD_LIBRARY_PATH=/run/stubs"), job), "error 34")
	h.Remove("/usr/lib/libcuda.so.1")
	h.Expect(0, append(words("LD_LIBRARY_PATH=/run/stubs"), job...), "root does not load /run/stubs/libcuda.so.1", allIsWell)
	h.Put("/usr/lib/libcuda.so.1", "no library")
	h.Expect(0, job, "libcuda.so.1 does not load", allIsWell)
}

func TestTheRealHIPFindsNoGPU(t *testing.T) {
	t.Parallel()
	path := "LD_LIBRARY_PATH=" + realHIP(t)
	h := boot(t, "mi210")
	const job = " SLURM_JOB_ID=1 SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0 gresgen verify"
	h.Expect(1, words(path+job), "returned error 100 (hipErrorNoDevice); it finds no usable GPU", "/dev/kfd")
	h.Must("sh", "-c", "mkdir /run/rocm; cp -a "+realHIP(t)+" /run/rocm/lib")
	h.Expect(1, words("ROCM_PATH=/run/rocm"+job), "HIP (/run/rocm/lib/libamdhip64.so.", "hipErrorNoDevice")
	h.Expect(1, append([]string{path}, testNode(t)...), "error: HIP", "hipErrorNoDevice")
	boot(t, "unknown-card").Expect(0, append([]string{path}, testNode(t)...), "warning: ", "may not support gfx1301")
}

func TestTheTestBeforeAReturn(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"a100", "mi210"} {
		n := sim.Fixtures[fixture]()
		h := sim.Boot(t, n)
		test := append(words("CUDA_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=0"), testNode(t)...)
		h.Expect(0, test, "info: ", "[runtime-missing]")
		script := addRuntime(t, h, n)
		h.Expect(0, test)
		equal(t, "the copies", copied(h),
			"peer 0, peer 1, peer 2, peer 3, read 0, read 1, read 2, read 3, write 0, write 1, write 2, write 3")
		script("fault peer 0 " + noCopy)
		h.Expect(1, test, "error: "+sim.Address(0)+": the copy from "+sim.Address(3), "wrong bytes")
	}
}

// The unit runs the test in place of the daemon. Loading a module takes a power that it lacks, and so does this mknod.
func TestTheUnitLetsTheRuntimesWork(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["both-vendors"]()
	h := sim.BootSystemd(t, n)
	addRuntime(t, h, n)("needs /dev/nvidia-uvm")
	h.Put("/usr/bin/nvidia-modprobe", "#!/bin/sh\n[ \"$*\" = '-u -c 0' ] && mknod /dev/nvidia-uvm c 240 0")
	h.Must("chmod", "755", "/usr/bin/nvidia-modprobe")
	h.Must("install", "-D", repo+"/packaging/systemd/gresgen.service", units+"/gresgen.service")
	h.Must("install", testNode(t)[0], "/usr/bin/hardware")
	underUnit := func(more string) string {
		h.Remove("/run/unit.log")
		h.Put("/run/units/gresgen.service.d/test.conf", "[Service]\nType=oneshot\nRestart=no\nWatchdogSec=0\nLimitMEMLOCK=64K\n"+
			"BindPaths=/proc/driver\n"+ // The unit gets a new /proc, without the simulated driver's files.
			"StandardOutput=append:/run/unit.log\nExecStart=\nExecStart=/usr/bin/hardware -runtime\n"+more)
		h.Must("systemctl", "daemon-reload")
		return fmt.Sprint(h.Run("systemctl", "start", "gresgen").Code, " ", h.Get("/run/unit.log"))
	}
	sim.Match(t, underUnit("ExecStartPre="), "0 ", "warning: ", "error 999", "the daemon may not load nvidia-uvm", "!error: ")
	sim.Match(t, underUnit(""), "0 ", "test of 4 GPUs took", "![runtime-failed]")
	contains(t, copied(h), "read 0")
	sim.Match(t, underUnit("SystemCallFilter=~mbind"), "error 304", "the daemon's own sandbox", "!error: ")

	// With each forbidden call fatal, the real HIP still gets as far as it does outside the unit.
	sim.Match(t, underUnit("SystemCallErrorNumber=\nEnvironment=LD_LIBRARY_PATH="+realHIP(t)), "hipErrorNoDevice", "!SIGSYS")
}
