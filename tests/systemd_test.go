package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/tests/sim"
)

const units = "/etc/systemd/test"

// underSystemd is a node with the packages installed, and a controller.
func underSystemd(t *testing.T, p packages, fixture string, lines ...string) *sim.Host {
	t.Helper()
	h := sim.BootSystemd(t, sim.Fixtures[fixture]())
	install(t, h, p.first+"/*")
	h.Must("test", "-f", fragment)
	h.Configure(include, lines...)
	h.Put("/etc/slurm/slurm.conf", "") // for the unit's condition
	linkUnits(t, h, "/usr")
	h.StartController()
	return h
}

// startPackagedSlurmd takes an mi210 node, on which the packages are installed, to an idle slurmd under systemd.
func startPackagedSlurmd(t *testing.T, h *sim.Host) {
	t.Helper()
	h.Configure(include, mi210Line)
	h.Put("/etc/slurm/slurm.conf", "") // for the unit's condition
	linkUnits(t, h, "/usr")
	h.StartController()
	h.Must("systemctl", "start", "slurmd")
	h.AwaitState("idle|gpu:mi210:4")
}

// linkUnits gives systemd Debian's own slurmd.service, and our units under a prefix.
func linkUnits(t *testing.T, h *sim.Host, prefix string) {
	t.Helper()
	unit := existing(t, "/lib/systemd/system/slurmd.service")
	h.Put("/etc/default/slurmd",
		"SLURM_CONF="+sim.SlurmDir+"/slurm.conf\nHWLOC_COMPONENTS=-x86\nSLURMD_OPTIONS=-f "+sim.SlurmDir+"/slurm.conf")
	h.Mkdir(units)
	h.Must("ln", "-s", unit, prefix+"/lib/systemd/system/slurmd.service.d", prefix+"/lib/systemd/system/gresgen.service", units)
	// There is no journal, and the limits are more than a container may raise.
	h.Put("/run/units/service.d/test.conf", "[Service]\nStandardOutput=append:/run/%N.log\nLimitNOFILE=1024\nLimitMEMLOCK=64K")
	if other := os.Getenv("SLURM_PREFIX"); other != "" {
		h.Must("ln", "-sf", other+"/sbin/slurmd", "/usr/sbin/")
		h.Must("ln", "-sf", other+"/bin/scontrol", "/usr/bin/")
	}
	h.Must("systemctl", "daemon-reload")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.Run("systemctl", "status", "slurmd", "gresgen"), h.Get("/run/slurmd.log"), h.Get("/run/gresgen.log"))
		}
	})
}

func property(h *sim.Host, unit, name string) string {
	return h.Must("systemctl", "show", "--value", "--property", name, unit)
}

const (
	mi210Geometry = "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 "
	mi210Line     = mi210Geometry + "Gres=gpu:mi210:4"
	mi250xLine    = "NodeName=c1 Sockets=2 CoresPerSocket=64 Gres=gpu:mi250x:8"
)

func hookUnderSystemd(t *testing.T, p packages) {
	h := underSystemd(t, p, "mi210", mi210Line)
	h.Must(words("env SYSTEMD_UNIT_PATH=/run/units:" + units +
		" systemd-analyze verify --man=no --recursive-errors=no slurmd.service gresgen.service")...)
	restart := func() {
		h.Remove("/run/slurmd.log")
		h.Must("systemctl", "restart", "slurmd")
		h.AwaitFile("/run/slurmd.log", "slurmd started on")
		h.AwaitState("idle|gpu:mi210:4")
		h.Expect(0, words("srun --gpus=2 gresgen verify"), "ok: the runtime")
	}
	restart()
	equal(t, "the daemon, which is not to be enabled", property(h, "gresgen", "ActiveState"), "inactive")

	removeLibrary(h)
	restart()
	contains(t, h.Get("/run/slurmd.log"), "lib not found")

	h.Must("sh", "-c", "mv /usr/bin/gresgen /usr/local/bin/ && "+
		"printf '#!/bin/sh\ntrap \"\" TERM\nsleep 600' >/usr/bin/gresgen && chmod 755 /usr/bin/gresgen")
	h.Put("/run/units/slurmd.service.d/60-limit.conf", "[Service]\nEnvironment=GRESGEN_HOOK_LIMIT=1")
	h.Must("systemctl", "daemon-reload")
	restart()

	pid, slurmFiles := property(h, "slurmd", "MainPID"), h.Must("sh", "-c", "cat "+sim.SlurmDir+"/*.conf")
	equal(t, "what an upgrade says", install(t, h, p.upgrade+"/*").Out, "")
	h.Expect(0, words("rpm -e", packageNames...), "remove the line 'Include /run/gresgen/gres.conf'", "Slurm has no GPUs here")
	equal(t, "slurmd's pid", property(h, "slurmd", "MainPID"), pid)
	equal(t, "Slurm's files", h.Must("sh", "-c", "cat "+sim.SlurmDir+"/*.conf"), slurmFiles)
	contains(t, h.Get(fragment), "Name=gpu")

	plain := underSystemd(t, p, "cpu-only", strings.TrimSuffix(mi210Line, "Gres=gpu:mi210:4"))
	plain.Must("systemctl", "start", "slurmd")
	plain.AwaitState("idle|(null)")
}

func dynamicUnderSystemd(t *testing.T, p packages) {
	for fixture, state := range map[string]string{"mi210": "idle|gpu:mi210:4", "cpu-only": "idle|(null)"} {
		h := underSystemd(t, p, fixture, "MaxNodeCount=8")
		h.Must("sh", "-c", "cp /usr/share/doc/gresgen-slurmd*/slurmd-dynamic.conf "+units+"/slurmd.service.d/60-dynamic.conf")
		h.Must("systemctl", "daemon-reload")
		h.Must("systemctl", "start", "slurmd")
		h.AwaitState(state)
	}
}

func daemonUnderSystemd(t *testing.T, p packages) {
	h := underSystemd(t, p, "mi210", mi210Line)
	h.Put("/etc/gresgen/conf.d/site.conf",
		"drain = yes\ninterval = 200ms\ntextfile = /var/lib/node_exporter/gresgen.prom\nlisten = 127.0.0.1:9842")
	h.Must(words("install -d -m 775 -o nobody -g nogroup /var/lib/node_exporter")...)
	h.Put("/run/units/gresgen.service.d/test2.conf", "[Service]\nWatchdogSec=8\nRestartSec=0")
	h.Must("systemctl", "daemon-reload")
	h.Must("systemctl", "start", "slurmd", "gresgen")
	h.AwaitState("idle|")
	equal(t, "its status", property(h, "gresgen", "StatusText"), "4 of 4 expected GPUs present")
	contains(t, h.Get("/var/lib/node_exporter/gresgen.prom"), "gresgen_gpus_present 4")
	pid := property(h, "gresgen", "MainPID")
	capabilities := 1<<unix.CAP_SYSLOG | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	contains(t, h.Must("cat", "/proc/"+pid+"/status"), fmt.Sprintf("CapEff:\t%016x", capabilities), "NoNewPrivs:\t1", "Seccomp:\t2")
	fed := property(h, "gresgen", "WatchdogTimestampMonotonic")
	h.Await("true", func() string {
		return map[bool]string{true: "true"}[property(h, "gresgen", "WatchdogTimestampMonotonic") != fed]
	})
	h.Must("systemctl", "reload", "gresgen")
	h.AwaitFile("/run/gresgen.log", "reloaded the settings")

	h.Remove(sim.PCI(sim.Address(2), ""))
	awaitDrain(h, "gresgen: gpu-lost "+sim.Address(2))
	contains(t, h.Get("/var/lib/gresgen/state.json"), "gpu-lost")

	h.Put("/run/units/gresgen.service.d/test3.conf", "[Service]\nWatchdogSignal=SIGKILL")
	h.Must("systemctl", "daemon-reload")
	h.Must("kill", "-STOP", pid)
	h.AwaitOutput("NRestarts=1", "systemctl", "show", "--property", "NRestarts", "gresgen")
	h.AwaitOutput("exit 0", "systemctl", "is-active", "gresgen")
	h.Must("systemctl", "stop", "gresgen")
	equal(t, "the result of a stop", property(h, "gresgen", "Result"), "success")
}
