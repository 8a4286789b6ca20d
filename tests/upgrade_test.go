package tests

import (
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func upgradeFromReleases(t *testing.T, p packages) {
	forEachRelease(t, func(t *testing.T, version, source string) { upgradeFrom(t, p, version, source) })
}

// An earlier release's daemon drains the node. After dnf's upgrade, this one's takes over from its settings and state.
func upgradeFrom(t *testing.T, p packages, version, old string) {
	run(t, old, "make", "rpm")
	h := sim.BootSystemd(t, sim.Fixtures["mi210"]())
	serve(h, old+"/build/rpm/RPMS/x86_64/*", p.standIns+"/base-*")
	h.Must(words("dnf -y install gresgen-rsmi")...)
	h.Expect(0, words("gresgen --version"), "version "+version)

	const own, site = "drain = yes\nundrain = yes\ndrain_uncorrectable = yes", "source = kernel\ninterval = 200ms\nquiet_period = 0"
	h.Put(settings, own)
	h.Put("/etc/gresgen/conf.d/site.conf", site)
	startPackagedSlurmd(t, h)
	counter := sim.PCI(sim.Address(0), "ras/umc_err_count")
	h.Put(counter, "ue: 5\nce: 0")
	h.Must("gresgen", "accept")
	h.Must(words("systemctl --root=/ enable gresgen")...)
	h.Must("systemctl", "start", "gresgen")
	bringBack := h.Hide(sim.PCI(sim.Address(1), ""))
	h.AwaitState("drained|gpu:mi210:4(S:0-1)|gresgen: ")
	kept := func() string {
		return property(h, "slurmd", "MainPID") + "\n" +
			h.Must("cat", fragment, "/var/lib/gresgen/accepted.json", settings, "/etc/gresgen/conf.d/site.conf")
	}
	before := kept()

	serve(h, p.first+"/*")
	r := h.Expect(0, words("dnf -y upgrade"))
	lacks(t, r.Out+r.Err, "gresgen: ", "scriptlet failed")
	equal(t, "the packages", h.Must("sh", "-c", `rpm -qa --qf '%{VERSION}\n' 'gresgen*' | uniq -c`), "3 "+sourceVersion(t))
	equal(t, "slurmd's pid, the fragment, the accepted node and the settings", kept(), before)
	equal(t, "the new defaults", h.Get(settings+".rpmnew"), read(t, repo+"/packaging/gresgen.conf"))
	h.Must("test", "-L", daemonEnabled)
	h.Expect(0, words("/proc/"+property(h, "gresgen", "MainPID")+"/exe --version"), "version "+sourceVersion(t))
	contains(t, h.State(), "drained|", "gpu-lost", sim.Address(1))

	// It returns the node, so the five accepted errors are not new. One more is.
	bringBack()
	h.AwaitState("idle|gpu:mi210:4")
	h.Put(counter, "ue: 6\nce: 0")
	h.AwaitFile("/run/gresgen.log", "new uncorrectable errors (1)")

	h.Remove(fragment)
	h.Must("systemctl", "restart", "slurmd")
	contains(t, h.Get(fragment), "Name=gpu Type=mi210")
}
