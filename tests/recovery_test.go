package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

const recovers = "drain = yes\nundrain = yes\nquiet_period = 200ms\n"

// rebooting is a watched node whose RebootProgram only notes that it was called.
type rebooting struct {
	*sim.Host
	boots int
}

func watchedWithReboots(t *testing.T, moreSettings string, lines ...string) *rebooting {
	h := sim.Boot(t, sim.Fixtures["a100"]())
	h.Put("/run/reboot", "#!/bin/sh\necho asked >/run/asked")
	h.Must("chmod", "755", "/run/reboot")
	h.Put(settings, "source = kernel\ninterval = 100ms\nrecheck = 0\ntextfile = "+metricsFile+"\n"+recovers+moreSettings)
	cluster(h, append(lines, "RebootProgram=/run/reboot", "ResumeTimeout=600")...)
	h.Must("gresgen", "accept")
	startDaemon(h)
	return &rebooting{Host: h}
}

const fatalXid = "NVRM: Xid (PCI:0000:30:00): 79, pid=7, name=train, GPU has fallen off the bus."

func (h *rebooting) fail() {
	h.Log(fatalXid)
	h.AwaitOutput("Reason=gresgen: xid", words("sh -c", "scontrol show node c1 | grep -A99 State=.*DRAIN")...)
}

// newBoot gives the node a new boot id, an empty log and a fresh run folder. The id is also the path of its file.
func newBoot(h *sim.Host, id string) {
	h.Put(id, id)
	h.Must("mount", "--bind", id, "/proc/sys/kernel/random/boot_id")
	// Slurm tells a new boot by its time, in whole seconds.
	h.Must("sh", "-c", "rm -rf /run/asked /run/gresgen/*; : >/dev/kmsg; gresgen apply; sleep 1")
}

// registerLate starts `slurmd -b`, and has the controller hear of it two seconds later, as after a real boot.
// The boot time that Slurm works out varies by a second, and one after the last registration would be an unexpected reboot.
func registerLate(h *sim.Host, start func()) {
	h.Must(words("pkill -STOP -x slurmctld")...)
	start()
	h.Must("sh", "-c", "sleep 2; pkill -CONT -x slurmctld")
}

// reboot stops the daemons, and starts them in a new boot. whileOff, which may be nil, runs in between.
func (h *rebooting) reboot(whileOff func()) {
	h.Stop("TERM", "gresgen")
	h.Stop("TERM", "slurmd")
	if whileOff != nil {
		whileOff()
	}
	h.boots++
	newBoot(h.Host, fmt.Sprint("/run/boot", h.boots))
	registerLate(h.Host, func() { h.Start("/run/slurmd.log", "slurmd", "-D", "-b") })
	startDaemon(h.Host)
}

func TestTwoRebootsAndNoMore(t *testing.T) {
	t.Parallel()
	for _, stateless := range []bool{false, true} {
		t.Run(fmt.Sprint("stateless ", stateless), func(t *testing.T) {
			t.Parallel()
			h := watchedWithReboots(t, "reboot = yes")
			lacks(t, h.Run("gresgen", "doctor").Out, "[recovery]")
			whileOff := func() {
				if stateless {
					h.Remove("/var/lib/gresgen")
				}
			}
			for range 2 {
				h.fail()
				h.AwaitFile("/run/asked", "asked")
				h.reboot(whileOff)
				h.AwaitState("idle|")
			}
			h.fail()
			contains(t, h.State(), "it keeps failing")
			lacks(t, h.Must(words("scontrol show node c1")...), "REBOOT")
			h.reboot(whileOff)
			h.AwaitFile(daemonLog, "stays out, because its GPU keeps failing")
			if !stateless {
				h.Expect(0, words("gresgen health"), "Faults of "+sim.Address(1)+" (id GPU-00000003", "which keeps failing", "Xid 79")
				equal(t, "faults", fmt.Sprint(strings.Count(h.Must(words("gresgen health --format json")...), `"code":"xid"`)), "3")
			}
			h.Expect(0, words("gresgen accept"), "forgiven: "+sim.Address(1)+": 2 returns")
			h.AwaitState("idle|")
		})
	}
}

func TestReturnsAfterAnAdminsReboot(t *testing.T) {
	t.Parallel()
	h := watchedWithReboots(t, "")
	h.fail()
	h.Must(words("scontrol reboot c1")...)
	h.AwaitFile("/run/asked", "asked")
	h.reboot(nil)
	h.AwaitState("idle|")
}

func TestReturnsAfterASlowPowerCycle(t *testing.T) {
	t.Parallel()
	h := watchedWithReboots(t, "", "ReturnToService=1", "SlurmdTimeout=6")
	h.fail()
	h.reboot(func() { h.AwaitOutput("State=DOWN", words("scontrol show node c1")...) })
	h.AwaitState("idle|")
}

func TestAnAdminsRebootIsRespected(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"reboot c1", "reboot ASAP c1"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			h := watchedWithReboots(t, "")
			h.Must("sbatch", "-o", "/dev/null", "--wrap", "sleep 600")
			h.AwaitOutput("RUNNING", words("squeue -h -o %T")...)
			steps := []func(){func() { h.Must(words("scontrol " + how)...) }, h.fail}
			if strings.Contains(how, "ASAP") {
				slices.Reverse(steps)
			}
			for _, step := range steps {
				step()
			}
			h.Expect(0, words("gresgen accept"), "forgiven: "+sim.Address(1)+": the kernel has logged: Xid 79")
			h.AwaitFile(daemonLog, "stays drained until that is done")
			contains(t, h.Must(words("scontrol show node c1")...), "DRAIN")
		})
	}
}

func TestNoJobOnADeadGPU(t *testing.T) {
	t.Parallel()
	h := boot(t, "a100")
	installScripts(h)
	h.Put(settings, "source = kernel\nrecheck = 0\ndrain = yes")
	cluster(h, prologLine, epilogLine)
	resume := func() { h.Must(words("scontrol update nodename=c1 state=resume")...) }
	submit := func(flags, script string) string {
		return h.Must(words("sbatch --parsable -o /dev/null "+flags+" --wrap", script)...)
	}

	submit("--gpus=4", "until [ -e /run/over ]; do sleep 0.1; done; echo '3,9,1,-;"+fatalXid+"' >>/dev/kmsg")
	next := submit("--gpus=4", "echo ran >/run/ran")
	h.Put("/run/over", "")
	h.AwaitState("drained|")
	lacks(t, h.Must("scontrol", "show", "job", next), "Restarts=1")

	resume()
	h.AwaitOutput("Restarts=1", "scontrol", "show", "job", next)
	h.AwaitOutput("JobState=PENDING", "scontrol", "show", "job", next)
	lacks(t, h.Must("scontrol", "show", "job", next), "Priority=0 ", "held")
	h.Must("scancel", next)

	h.AwaitState("drained|")
	resume()
	once := submit("--gpus=4 --no-requeue", "echo ran >/run/ran")
	h.AwaitOutput("was not started, because its GPU on c1 has failed", "scontrol", "show", "job", once)
	h.AwaitOutput("ended", "sh", "-c", "scontrol show job "+once+" | grep -qE 'JobState=(FAILED|CANCELLED)' && echo ended") // by release

	h.AwaitState("drained|")
	resume()
	r := h.Run(words("srun --gpus=4 sh -c", "echo ran >/run/ran")...)
	if r.Code == 0 || !strings.Contains(r.Err, "Xid 79") {
		t.Error(r)
	}
	equal(t, "what ran on the dead GPU", h.Get("/run/ran"), "")

	h.AwaitState("drained|gpu:a100:4(S:0-1)|gresgen: xid")
	resume()
	equal(t, "a job on a well GPU", h.Must(words("srun --gpus=1 printenv SLURM_STEP_GPUS")...), "0")

	h.AwaitState("drained|")
	resume()
	h.Put("/usr/local/bin/gresgen", "#!/bin/sh\nexit 1")
	h.Must("chmod", "755", "/usr/local/bin/gresgen")
	h.Must(words("srun --gpus=4 true")...)
}

// nhcCheck runs the check as NHC does, which is not in Debian.
// NHC's die takes the node out, and it resumes one with its own reason once all checks pass.
func nhcCheck(variables ...string) []string {
	return append(variables, "PATH=/sbin:/usr/sbin:/bin:/usr/bin", "bash", "-c",
		`die() { echo "died: $2"; exit $1; }; . /run/scripts/gresgen.nhc; check_gresgen`)
}

func TestNHCCheckWhileARebootIsPending(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	installScripts(h)
	h.Put(settings, "source = kernel\nrecheck = 0")
	cluster(h, "RebootProgram=/bin/true")
	h.Must("sbatch", "-o", "/dev/null", "--wrap", "sleep 600")
	h.AwaitOutput("RUNNING", words("squeue -h -o %T")...)
	h.Must(words("scontrol reboot c1")...)
	h.Log("amdgpu " + sim.Address(0) + ": GPU reset(1) failed")
	h.Expect(1, nhcCheck("MARK_OFFLINE=0"))
	lacks(t, h.Must(words("scontrol show node c1")...), "DRAIN")
	h.Expect(1, nhcCheck("MARK_OFFLINE=1"))
	contains(t, h.Must(words("scontrol show node c1")...), "DRAIN", "REBOOT_REQUESTED", "Reason=NHC: check_gresgen: "+sim.Address(0))
}

func TestNHCCheck(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	installScripts(h)
	h.Put(settings, "source = kernel\nrecheck = 0")
	cluster(h)
	check := nhcCheck()
	h.Expect(0, check)
	h.Log("amdgpu " + sim.Address(0) + ": GPU reset(1) failed")
	died := h.Expect(1, check, "died: check_gresgen: "+sim.Address(0)+": the kernel has logged: a reset of the GPU failed\n")

	h.Put(settings, "a typo")
	h.Expect(0, check)
	h.Must("scontrol", "update", "nodename=c1", "state=drain", "reason=NHC: "+strings.TrimSpace(strings.TrimPrefix(died.Out, "died: ")))
	h.Expect(1, check, "cannot tell")
	h.Put(settings, "source = kernel")
	h.Must("gresgen", "accept")
	h.Expect(0, check)
}

func TestReturnTestUnderTheUnit(t *testing.T) {
	t.Parallel()
	h := readersNode(t, "mi210", true)
	h.Put("/usr/local/bin/gpu-test", `#!/bin/sh
		set -e
		for file in /dev/kfd /dev/dri/renderD128; do (: <>$file) 2>&1 | grep 'No such device'; done
		echo log >test.log; touch /dev/shm/gpu-test; test -z "${NOTIFY_SOCKET:-}"
		echo run >>/var/lib/gresgen/runs
		test -e /run/well || { echo bad memory; exit 1; }`)
	h.Must("chmod", "755", "/usr/local/bin/gpu-test")
	h.Put(settings, "source = kernel\ninterval = 100ms\nreturn_test = /usr/local/bin/gpu-test\n"+recovers)
	transcript(t, h, "$ (echo GresTypes=gpu; gresgen detect --format node) >>/etc/slurm/slurm.conf\n"+
		"$ echo "+include+" >/etc/slurm/gres.conf\n$ systemctl restart slurmctld slurmd\n$ systemctl start gresgen")
	bringBack := h.Hide(sim.PCI(sim.Address(0), ""))
	awaitDrain(h, "gresgen: gpu-lost")
	equal(t, "runs before the GPU is back", h.Get("/var/lib/gresgen/runs"), "")
	bringBack()
	h.AwaitOutput("return_test failed: exit status 1: ", "gresgen", "health")
	h.Expect(0, words("gresgen health"), "bad memory")
	h.Put("/run/well", "")
	h.Must("gresgen", "accept")
	h.AwaitState("idle|")
	equal(t, "runs", h.Get("/var/lib/gresgen/runs"), "run\nrun\n")
}

func TestATestThatTakesTheNodeDown(t *testing.T) {
	t.Parallel()
	h := watchedWithReboots(t, "return_test = /run/test")
	h.Put("/run/test", "#!/bin/sh\necho run >>/run/runs; exec sleep 600")
	h.Must("chmod", "755", "/run/test")
	h.fail()
	stateless := func() { h.Remove("/var/lib/gresgen") }
	for _, runs := range []string{"run\n", "run\nrun\n"} {
		h.reboot(stateless)
		h.AwaitFile("/run/runs", runs)
	}
	h.reboot(stateless)
	h.AwaitFile(metricsFile, `gresgen_node_phase{phase="barred"} 1`)
	h.AwaitState("it failed its test")
	lacks(t, h.Expect(1, words("gresgen doctor"), "[barred]", "the node went down while it ran").Out, "state=resume")
	equal(t, "runs", h.Get("/run/runs"), "run\nrun\n")
}

// One simulated machine plays all the nodes, each with a state and a kernel log of its own.
func TestACommonCauseStopsTheFleet(t *testing.T) {
	t.Parallel()
	h := boot(t, "a100")
	h.Put(settings, "source = kernel\nrecheck = 200ms\ndrain = yes\nundrain = yes\nquiet_period = 0\nslurm_timeout = 60s\ntimeout = 60s")
	cluster(h, "NodeName=g[1-16] NodeAddr=127.0.0.[2-17] State=IDLE", "SlurmdTimeout=0")
	h.Put("/run/on", `for n in $1; do gresgen $2 --node-name g$n --state-dir /run/g$n --kernel-log /run/log$n & done; wait`)
	on := func(first, last int, command string) string {
		return h.Must("sh", "/run/on", h.Must("seq", fmt.Sprint(first), fmt.Sprint(last)), command)
	}
	logs := func(first, last int, line string) {
		for n := first; n <= last; n++ {
			h.Put(fmt.Sprint("/run/log", n), "3,1,1,-;"+line)
		}
	}
	drained := func() int { return strings.Count(h.Must(words("scontrol show node")...), "+DRAIN") }

	// The first nodes are back before the others fail, all in one instant.
	logs(1, 16, fatalXid)
	on(1, 3, "health")
	logs(1, 3, "well")
	h.Must("sh", "-c", "rm -r /run/g[1-3]")
	contains(t, on(1, 3, "health"), "returned the node")
	for range 3 {
		on(4, 16, "health")
	}
	for n := 4; n <= 16; n++ {
		on(n, n, "health")
	}
	// Fewer than 7 stay if some withdraw after another has stopped the fleet.
	if count := drained(); count == 0 || count > 7 {
		t.Fatalf("%d nodes are drained, after 3 that have returned", count)
	}
	contains(t, h.Must(words("scontrol show node")...), "it stops the fleet", "Comment=gresgen: returned")
	contains(t, on(4, 16, "health"), "not draining, as many nodes have failed", "[fleet-stopped]")

	on(4, 16, "accept")
	on(4, 16, "health")
	equal(t, "the drained nodes after accept", fmt.Sprint(drained()), "0")
}

// readyForItsTest returns a drained node whose next pass runs the GPU test, and the script of its runtime.
func readyForItsTest(t *testing.T) (*sim.Host, func(lines ...string)) {
	n := sim.Fixtures["mi210"]()
	h := sim.Boot(t, n)
	h.Put(settings, "recheck = 0\ndrain = yes\nundrain = yes\nquiet_period = 0")
	cluster(h)
	script := addRuntime(t, h, n)
	bringBack := h.Hide(sim.PCI(sim.Address(0), ""))
	h.Expect(1, words("gresgen health"), "drained the node")
	bringBack()
	return h, script
}

func TestAHangIsFoundWithinHealthCheckProgramsTime(t *testing.T) {
	t.Parallel()
	h, script := readyForItsTest(t)
	script("fault write 2 " + hang)
	h.Must(repo + "/packaging/slurm/healthcheck")
	h.Expect(0, words("scontrol show node c1"), "it failed its test")
	h.Expect(0, words("gresgen health"), "phase: barred", sim.Address(2), "hung: hipMemcpy had not returned")
}

func TestTheGPUTestDecidesWithoutADaemon(t *testing.T) {
	t.Parallel()
	h, script := readyForItsTest(t)
	script("fault read 2 " + wrongByte)
	h.Expect(0, words("gresgen health"), "phase: barred", "the GPU test failed: "+sim.Address(2), "wrong bytes")
	script("fault write 1 " + slow)
	h.Must("gresgen", "accept")
	h.Expect(0, words("gresgen health"), "returned the node", sim.Address(1)+": the last GPU test found", "[runtime-slow]")
}
