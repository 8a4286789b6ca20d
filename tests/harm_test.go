package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/tests/sim"
)

func expectVerdict(t *testing.T, h *sim.Host, want sim.Outcome) {
	t.Helper()
	if got, why := h.Verdict(); got != want {
		t.Errorf("%s, want %s: %s\n%s", got, want, why, h.Get(fragment))
	}
}

// pull takes an AMD GPU of a two-socket fixture out of the node, with its files.
func pull(h *sim.Host, index int) {
	h.Remove(sim.PCI(sim.Address(index), ""))
	h.Remove(sim.KFD(2+index, ""))
	h.Remove(fmt.Sprint("/dev/dri/renderD", 128+index))
}

// reboot empties the run folder, and keeps the state folder.
func reboot(h *sim.Host) {
	h.Remove("/run/gresgen")
	h.Remove("/run/slurm")
}

func TestSharesNeverKillSlurmd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		gres, settings, lines string
		lost                  int
		want                  sim.Outcome
	}{
		"fewer are set":         {"gpu:mi210:4,shard:16", "shards = 2", "", 0, sim.Idle},
		"a GPU is lost":         {"gpu:mi210:4,shard:16", "shards = 4", "", 1, sim.Invalid},
		"the site has a line":   {"gpu:mi210:4,shard:16", "", "Name=shard Count=16\n", 0, sim.Idle},
		"no GPU at all":         {"gpu:mi210:4,shard:16", "", "", 4, sim.Invalid},
		"the only one is gone":  {"gpu:1,mps:100", "", "", 4, sim.Invalid},
		"the type is another's": {"gpu:h100:4,shard:16", "", "", 0, sim.Invalid},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi210")
			h.Configure(c.lines+include, "GresTypes=gpu,shard,mps", mi210Geometry+"Gres="+c.gres)
			h.Put(settings, noController+c.settings)
			for i := range c.lost {
				pull(h, 3-i)
			}
			h.Must("gresgen", "apply")
			expectVerdict(t, h, c.want)
			if c.settings == "shards = 2" {
				expectWarnings(t, h, "check", codes.ShardsRaised)
			}
		})
	}
}

const ownLine = "NodeName=c1 Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]\n"

func TestHookStandsAside(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	// The Include leads to the fragment through a link, which must not make it look like lines of the site's.
	h.Configure(ownLine+"Include /var/run/gresgen/gres.conf", mi210Line)
	h.Expect(0, words("gresgen apply"), "[hook-aside]", "gres.conf:1", "Cores=(none) where gresgen would write 0-7")
	expectVerdict(t, h, sim.Idle)
	h.Replace(sim.SlurmDir+"/gres.conf", "NodeName=c1", "NodeName=c2")
	for range 2 {
		h.Must("gresgen", "apply")
		contains(t, h.Get(fragment), "Name=gpu")
	}
	expectVerdict(t, h, sim.Idle)
}

func TestSlipsInTheSettings(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Put(settings, "quiet_period = 10min\ndir = /run/elsewhere")
	h.Expect(2, words("gresgen apply"), "gresgen.conf:1: quiet_period")
	contains(t, h.Get("/run/elsewhere/gres.conf"), "renderD131")

	h.Put(settings, "exclude = renderD131")
	h.Must("gresgen", "apply")
	good := h.Get(fragment)
	h.Put(settings, "exclud = renderD131")
	for range 2 {
		h.Expect(2, words("gresgen apply"), `the nearest is "exclude"`, "[fragment-kept]")
		equal(t, "the fragment", h.Get(fragment), good)
		reboot(h)
	}
	pull(h, 2)
	h.Expect(2, words("gresgen apply"))
	lacks(t, h.Get(fragment), "renderD130")
	contains(t, h.Get(fragment), "renderD129")
}

func TestRootSkipsSettingsThatOthersCanWrite(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Put("/etc/gresgen/conf.d/site.conf", "features = planted")
	command := words("gresgen detect --format node")
	h.Expect(0, command, "planted")
	h.Must(words("chmod 1777 /etc/gresgen/conf.d")...)
	lacks(t, h.Expect(0, command, "others can write to /etc/gresgen/conf.d").Out, "planted")
}

var asConfigless = []string{"-u", "SLURM_CONF", "SLURMD_OPTIONS=--conf-server c1"}

func configless(t *testing.T, gresConf string) *sim.Host {
	h := boot(t, "mi250x-nps4")
	h.Put(settings, "source = kernel\nslurm_timeout = 2s")
	h.Configure(gresConf, "SlurmctldParameters=enable_configless", "SlurmdParameters=numa_node_as_socket",
		"NodeName=c1 Sockets=4 CoresPerSocket=16 ThreadsPerCore=2 Gres=gpu:MI250:8")
	h.Put(fragment, "")
	h.StartController()
	return h
}

func applyConfigless(h *sim.Host, flags string, says ...string) {
	h.Expect(0, slices.Concat(asConfigless, words("gresgen apply "+flags)), says...)
}

func startConfigless(h *sim.Host, state string) {
	h.Start("/run/slurmd.log", words("-u SLURM_CONF slurmd -D --conf-server c1")...)
	h.AwaitState(state)
}

func TestStalledController(t *testing.T) {
	t.Parallel()
	h := configless(t, include)
	applyConfigless(h, "")
	good := h.Get(fragment)
	contains(t, good, "Type=MI250 File=/dev/dri/renderD128 Cores=48-63 ")
	h.Must("pkill", "-STOP", "slurmctld")
	for _, forgotten := range []string{"nothing", sim.SlurmDir + "/spool/conf-cache"} {
		reboot(h)
		h.Remove("/" + forgotten)
		applyConfigless(h, "", "[slurm-remembered]")
		equal(t, "the fragment without "+forgotten, h.Get(fragment), good)
	}

	reboot(h)
	h.Remove("/var/lib/gresgen")
	applyConfigless(h, "--timeout 3s", "[slurm-unreachable]", "[fragment-reduced]")
	lacks(t, h.Get(fragment), "Cores", "Links")
	contains(t, h.Get(fragment), "renderD135")

	wait := h.Start("/run/apply.log", slices.Concat(asConfigless, words("gresgen apply --timeout 55s"))...)
	time.Sleep(3 * time.Second) // This is longer than slurm_timeout.
	h.Must("pkill", "-CONT", "slurmctld")
	wait()
	equal(t, "the fragment after waiting", h.Get(fragment), good)
}

func TestABadStartDoesNotStick(t *testing.T) {
	t.Parallel()
	h := configless(t, include)
	h.Put(fragment, "Name=gpu Type=mi250 File=/dev/dri/renderD[128-131]\nName=gpu Type=mi250 File=/dev/dri/renderD[132-135]")
	startConfigless(h, "inval")
	h.Stop("TERM", "slurmd")
	reboot(h)
	h.Expect(0, slices.Concat(asConfigless, words("gresgen detect --format node")), "Gres=gpu:MI250:8")
	applyConfigless(h, "")
	contains(t, h.Get(fragment), "Type=MI250 ")
}

// A node that has never run slurmd has no copy of the controller's gres.conf.
func TestFreshConfiglessNodeStandsAside(t *testing.T) {
	t.Parallel()
	h := configless(t, "NodeName=c1 Name=gpu Type=MI250 File=/dev/dri/renderD[128-135]\n"+include)
	applyConfigless(h, "", "[hook-aside]")
	startConfigless(h, "idle|gpu:MI250:8")
}

func TestLeftoverSlurmConf(t *testing.T) {
	t.Parallel()
	h := configless(t, include)
	h.Put("/etc/slurm/slurm.conf", "ClusterName=old\nSlurmctldHost=c1\nSlurmctldPort=7\nNodeName=c1 Gres=gpu:old:1")
	applyConfigless(h, "", "/etc/slurm/slurm.conf: ", "[conf-leftover]")
	contains(t, h.Get(fragment), "Type=MI250 ")
}

func TestALossKeepsTheVendor(t *testing.T) {
	t.Parallel()
	h := boot(t, "both-vendors")
	apply := func(when string) {
		h.Must(words("gresgen apply --wait 0")...)
		if got := h.Get(fragment); strings.Contains(got, "nvidia") {
			t.Errorf("%s:\n%s", when, got)
		}
	}
	h.Remove(sim.PCI(sim.Address(1), "driver"))
	h.Remove(sim.KFD(3, ""))
	apply("with an unbound GPU and no memory")
	for _, index := range []int{1, 0} {
		pull(h, index)
		apply("after a loss")
		reboot(h)
		apply("after a reboot")
	}
	h.Put(settings, "vendor = nvidia")
	h.Must("gresgen", "apply")
	contains(t, h.Get(fragment), "/dev/nvidia1")
}

func TestDeclaredAPU(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["integrated-last"]()
	const line = "NodeName=c1 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:1"
	alone := sim.Boot(t, sim.Node{CPU: n.CPU, AMD: n.AMD[1:]})
	alone.Configure(include, line)
	alone.Must("gresgen", "apply")
	expectVerdict(t, alone, sim.Idle)
	alone.Expect(0, words("gresgen health"), "1 of 1")

	// It does not stand in for a card that has gone.
	h := sim.Boot(t, n)
	h.Configure(include, line)
	h.Must("gresgen", "apply")
	h.Remove(sim.PCI(sim.Address(0), ""))
	h.Remove(sim.KFD(1, ""))
	h.Must("gresgen", "apply")
	lacks(t, h.Get(fragment), "Name=gpu")
}

func TestContainerWaitsOnlyBriefly(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi250x")
	for minor := 130; minor < 136; minor++ {
		h.Remove(fmt.Sprint("/dev/dri/renderD", minor))
	}
	// This would outlast the test's patience if it waited.
	lacks(t, h.Expect(0, words("gresgen apply --wait 1h")).Err, "[wait-over]")
	contains(t, h.Get("/run/gresgen/slurmd.env"), "Gres=gpu:mi250x:2 ")
}
