package tests

import (
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// quickStartFromPackages runs the README's commands under systemd, with real control groups. The debs replace the first.
func quickStartFromPackages(t *testing.T) {
	n := sim.Fixtures["mi210"]()
	n.CPU = sim.CPU{Sockets: 2, Cores: sim.KernelCPUs / 4, Threads: 2}
	h := withBareSlurm(t, n)
	h.Put(sim.SlurmDir+"/slurm.conf", "NodeName=c1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2\n"+h.Get(sim.SlurmDir+"/slurm.conf"))
	h.Mkdir("/run/work")
	h.Env = append(h.Env, "TMPDIR=/run") // /tmp is read-only here.
	hideBuiltProgram(h)
	for _, deb := range nativeDebs(t) {
		if !strings.Contains(deb, "-rsmi_") {
			h.Must("dpkg", "--install", "--no-triggers", deb)
		}
	}
	linkUnits(t, h, "/usr")
	h.Put("/etc/gresgen/conf.d/emulated.conf", emulated+"usage_interval = 1s")

	_, block, _ := strings.Cut(read(t, repo+"/README.md"), "$ make install install-systemd\n")
	block, _, _ = strings.Cut(block, "```")
	if commands := 1 + strings.Count("\n"+block, "\n$ "); commands > 8 {
		t.Errorf("the quick start has %d commands", commands)
	}
	transcript(t, h, block)
	doctor := h.Run(words("gresgen doctor --format json")...).Out
	for _, part := range words("gres.conf draining returning records") {
		contains(t, doctor, `{"name":"`+part+`","state":"on"`)
	}
	suspendInACgroup(t, recording{h, t})
}

// Slurm freezes the job's cgroup here, which shows in no process's state.
func suspendInACgroup(t *testing.T, r recording) {
	id := r.Must(slices.Concat(asNobody, words("sbatch --parsable --chdir=/ -o /dev/null --gpus=1 --wrap", "sleep 600"))...)
	r.await(id, "running")
	r.AwaitOutput("exit 0", "pgrep", "-xf", "sleep 600")
	r.Must("sh", "-ec", "scontrol suspend $0; sleep 15; scontrol resume $0; sleep 3; scancel $0", id)
	r.Await("CANCELLED", func() string { return r.jobs(id)[0].Result })
	if j := r.jobs(id)[0]; j.SuspendedSeconds < 10 || j.GPUs[0].Seconds+j.SuspendedSeconds > j.End.Sub(j.Start).Seconds()+1 {
		t.Errorf("after 15 s of suspension: %+v", j)
	}
}
