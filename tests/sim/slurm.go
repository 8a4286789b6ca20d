package sim

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
)

// SlurmDir holds the cluster's configuration. It is not where a node looks by itself.
const SlurmDir = "/run/cluster"

// Configure writes the files of a cluster on the node, and points SLURM_CONF at them.
// Its lines end slurm.conf, and declare the nodes.
func (h *Host) Configure(gresConf string, lines ...string) {
	h.t.Helper()
	Need(h.t, "munged", "slurmctld", "slurmd", "scontrol", "srun", "sinfo")
	types, rest := "GresTypes=gpu", strings.Join(lines, "\n")
	if strings.Contains(rest, "GresTypes=") {
		types = ""
	} else if strings.Contains(rest, "shard") {
		types += ",shard"
	}
	h.Put(SlurmDir+"/slurm.conf", `ClusterName=sim
SlurmctldHost=c1(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/cluster/state
SlurmdSpoolDir=/run/cluster/spool
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=20
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
`+types+"\n"+rest+"\nPartitionName=all Nodes=ALL Default=YES State=UP")
	h.Put(SlurmDir+"/gres.conf", gresConf)
	// The node has no cgroups, which only newer releases can be told.
	plugin := "cgroup/v1"
	if h.SlurmFrom(24) {
		plugin = "disabled"
	}
	h.Put(SlurmDir+"/cgroup.conf", "CgroupPlugin="+plugin)
	if UnderOwnKernel() {
		h.Put(SlurmDir+"/cgroup.conf", "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\nConstrainCores=yes\nConstrainDevices=yes")
		h.Replace(SlurmDir+"/slurm.conf", "proctrack/pgid\nTaskPlugin=task/none", "proctrack/cgroup\nTaskPlugin=task/cgroup,task/affinity")
	}
	h.Mkdir(SlurmDir + "/state")
	h.Mkdir(SlurmDir + "/spool")
	h.Env = append(h.Env, "SLURM_CONF="+SlurmDir+"/slurm.conf")
}

// SlurmFrom reports whether Slurm's release is of a year, such as 24, or later.
func (h *Host) SlurmFrom(year int) bool {
	h.t.Helper()
	var name string
	var release int
	_, err := fmt.Sscanf(h.Must("slurmd", "-V"), "%s %d.", &name, &release)
	h.check(err)
	return release >= year
}

// StartMunge starts munged, unless it runs.
func (h *Host) StartMunge() {
	h.t.Helper()
	if h.Get("/run/munge/key") == "" {
		h.Put("/run/munge/key", strings.Repeat("not a secret ", 8))
		h.Must("chmod", "600", "/run/munge/key")
		h.Must("munged", "--force", "--key-file=/run/munge/key", "--log-file=/run/munge/log",
			"--seed-file=/run/munge/seed", "--pid-file=/run/munge/pid")
	}
}

// StartController starts munged and slurmctld.
func (h *Host) StartController() {
	h.t.Helper()
	h.StartMunge()
	// The shell stays in between, since nsenter would stop along with a child that a test stops.
	h.Start("/run/slurmctld.log", "sh", "-c", "slurmctld -D -i; exit")
	h.AwaitOutput("is UP", "scontrol", "ping")
}

// StartSlurmd starts slurmd, and waits until the node is idle.
func (h *Host) StartSlurmd(args ...string) {
	h.t.Helper()
	command := append([]string{"slurmd", "-D"}, args...)
	if UnderOwnKernel() {
		command = append([]string{"sh", "-c", "echo 0 >" + initScope + ` && exec "$@"`, "sh"}, command...)
	}
	h.Start("/run/slurmd.log", command...)
	h.AwaitState("idle|")
}

// Outcome is what comes of starting Slurm on some files.
type Outcome string

// The outcomes.
const (
	Idle           Outcome = "idle"
	Invalid        Outcome = "node-invalid"
	SlurmdDies     Outcome = "slurmd-dies"
	ControllerDies Outcome = "controller-dies"
)

// Verdict starts a fresh controller and slurmd, and stops them once it is clear what they make of the files. It also returns why.
func (h *Host) Verdict() (Outcome, string) {
	h.t.Helper()
	h.StartMunge()
	defer h.Run("pkill", "-KILL", "slurm")
	start := func(name string, args ...string) (dead func() bool, log func() string) {
		path := "/run/" + name + ".log"
		h.Remove(path)
		var ended atomic.Bool
		wait := h.Start(path, append([]string{name, "-D"}, args...)...)
		go func() {
			wait()
			ended.Store(true)
		}()
		return ended.Load, func() string { return strings.Join(complaint.FindAllString(h.Get(path), -1), "\n") }
	}
	controllerDead, controllerLog := start("slurmctld", "-i", "-c")
	h.Await("true", func() string {
		return fmt.Sprint(controllerDead() || strings.Contains(h.Get("/run/slurmctld.log"), "Running as primary"))
	})
	slurmdDead, slurmdLog := start("slurmd")
	var state string
	h.Await("true", func() string {
		if controllerDead() {
			// slurmd still shows whether it can read the files.
			return fmt.Sprint(slurmdDead() || strings.Contains(h.Get("/run/slurmd.log"), "started on"))
		}
		state = h.Run("timeout", "1", "sinfo", "-h", "-n", "c1", "-o", "%T|%G|%E").Out
		return fmt.Sprint(slurmdDead() || state != "" && !strings.HasPrefix(state, "unk"))
	})
	switch {
	case slurmdDead():
		return SlurmdDies, slurmdLog()
	case controllerDead():
		return ControllerDies, controllerLog()
	case strings.HasPrefix(state, "idle"):
		return Idle, state
	}
	return Invalid, state + slurmdLog()
}

var complaint = regexp.MustCompile(`(?i)fatal.*|error.*(gres|pars|invalid).*`)

// State returns "state|gres|reason" for c1.
func (h *Host) State() string {
	return strings.TrimSpace(h.Run("sinfo", "-h", "-n", "c1", "-o", "%T|%G|%E").Out)
}

// AwaitState waits until State contains want.
func (h *Host) AwaitState(want string) {
	h.t.Helper()
	h.Await(want, h.State)
}

// Stop ends a daemon with a signal, and waits until it is gone.
func (h *Host) Stop(signal, name string) {
	h.t.Helper()
	h.Must("pkill", "-"+signal, "-x", name)
	h.AwaitOutput("exit 1", "pgrep", "-x", name)
}
