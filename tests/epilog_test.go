package tests

import (
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// hold makes KFD show a process with memory on the GPU of a KFD node.
func hold(h *sim.Host, pid string, node int) {
	h.Put(fmt.Sprintf("/sys/class/kfd/kfd/proc/%s/vram_%d", pid, 7000+node), "64000000000")
}

func spawn(h *sim.Host, environment string) (pid string) {
	return h.Must("sh", "-c", environment+" sleep 600 >/dev/null 2>&1 & echo $!")
}

func TestEpilog(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Put(settings, "epilog_wait = 0")
	job := func(gpus, command string) []string {
		return words("SLURM_JOB_ID=6 SLURM_JOB_GPUS=" + gpus + " gresgen " + command)
	}
	epilog := func(gpus string) []string { return job(gpus, "epilog") }
	service := spawn(h, "")
	hold(h, service, 2)
	h.Must("sleep", "0.05") // A process's age is counted in hundredths of a second.
	h.Must(job("0,1", "prolog")...)
	own := spawn(h, "SLURM_JOB_ID=7")
	hold(h, own, 3)
	h.Put(sim.PCI(sim.Address(3), "mem_info_vram_used"), "9000000000")
	lacks(t, h.Expect(1, epilog("0,1"), sim.Address(1)+": pid "+own+" still holds 59.6 GiB").Out, "pid "+service+" ")
	h.Expect(0, epilog("2"))
	h.Expect(1, epilog("3"), "8.4 GiB are in use", "[memory-left]")
	h.Must("kill", "-0", own)

	h.Put(settings, "epilog_wait = 50s")
	wait := h.Start("/run/epilog.log", epilog("1")...)
	h.AwaitOutput("exit 0", "pgrep", "-x", "gresgen")
	h.Remove("/sys/class/kfd/kfd/proc/" + own)
	if code := wait(); code != 0 {
		t.Errorf("exit %d for a process that went in time", code)
	}
}

const prologLine, epilogLine = "Prolog=/run/scripts/prolog", "Epilog=/run/scripts/epilog"

// installScripts puts gresgen and its scripts where Slurm finds them.
func installScripts(h *sim.Host) {
	h.Must("install", binDir+"/gresgen", "/usr/local/bin")
	h.Must("cp", "-r", repo+"/packaging/slurm", "/run/scripts")
	h.Put("/etc/default/slurmd", "SLURM_CONF="+sim.SlurmDir+"/slurm.conf") // A health check gets no environment.
}

func TestScriptsUnderSlurmd(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210-three-orders")
	installScripts(h)
	h.Put(settings, "source = kernel\nrecheck = 0\nepilog_wait = 0\ndrain = yes\nundrain = yes\nquiet_period = 0\ntextfile = "+metricsFile)
	cluster(h, prologLine, epilogLine, "HealthCheckProgram=/run/scripts/healthcheck", "HealthCheckInterval=1")

	// The first GPU of this fixture is the fourth on the bus, and has the second render node.
	wait := h.Start("/run/job", "srun", "--gpus=1", "sh", "-c", "until [ -e /run/over ]; do sleep 0.1; done")
	h.AwaitFile(metricsFile, `gresgen_gpu_job_info{index="0",job_id="1",pci="`+sim.Address(3)+`"} 1`)
	pid := spawn(h, "")
	hold(h, pid, 2)
	h.Put("/run/over", "")
	wait()
	awaitDrain(h, "gresgen: process-left "+sim.Address(3))
	h.Expect(0, words("gresgen health"), "still in use")
	lacks(t, h.Get(metricsFile), "gpu_job_info")
	h.Remove("/sys/class/kfd/kfd/proc/" + pid)
	h.AwaitState("idle|")

	// Even when gresgen itself fails, Slurm has no reason of its own to give.
	h.Put("/etc/gresgen/conf.d/slip.conf", "drian = yes")
	h.Must(words("srun --gpus=1 true")...)
	h.AwaitState("idle|")
	h.Remove("/etc/gresgen/conf.d/slip.conf")
}
