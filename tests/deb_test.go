package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

const daemonEnabled = "/etc/systemd/system/multi-user.target.wants/gresgen.service"

func TestDebianPackagesPassLintian(t *testing.T) {
	t.Parallel()
	sim.Need(t, "lintian")
	run(t, "", words("lintian --allow-root --fail-on error,warning", globbed(t, built(t)+"/*.deb")...)...)
}

func TestDebianPackagesMatchTheRPMs(t *testing.T) {
	t.Parallel()
	dir := built(t)
	// These are the files that each kind of package has in its own way, and the names that differ.
	own := regexp.MustCompile(`(?m)^.*/(LICENSE|NOTICES|copyright|changelog\.Debian\.gz|lintian/overrides/.*)$`)
	names := strings.NewReplacer(" ./", " /", ".gz", "", "vendor-completions", "site-functions", "-"+sourceVersion(t), "")
	files := func(listing string) string {
		var found []string
		for line := range strings.Lines(names.Replace(own.ReplaceAllString(listing, ""))) {
			if fields := strings.Fields(line); strings.HasPrefix(line, "-") {
				found = append(found, fields[len(fields)-1]+" "+fields[0])
			}
		}
		slices.Sort(found)
		return strings.Join(found, "\n")
	}
	var all string
	for name, needs := range map[string]string{
		"gresgen":        "Depends: libc6",
		"gresgen-slurmd": "Depends: gresgen (= V)",
		"gresgen-rsmi":   "Depends: gresgen-slurmd (= V)\nRecommends: librocm-smi64-1 | rocm-smi-lib | rocm-smi",
	} {
		inRPM := files(run(t, "", "rpm", "-qlvp", globbed(t, dir+"/release/"+name+"-[0-9]*.x86_64.rpm")[0]))
		all += inRPM
		for _, deb := range globbed(t, dir+"/"+name+"_*.deb") {
			equal(t, "the files of "+deb, files(run(t, "", "dpkg-deb", "--contents", deb)), inRPM)
			// Every dpkg reads xz.
			equal(t, "the parts of "+deb, run(t, "", "ar", "t", deb), "debian-binary\ncontrol.tar.xz\ndata.tar.xz\n")
			equal(t, "what "+deb+" needs", run(t, "", "dpkg-deb", "--field", deb, "Pre-Depends", "Depends", "Recommends"),
				strings.ReplaceAll(needs, "V", sourceVersion(t)+"-1")+"\n")
		}
	}
	for _, path := range slices.Concat(globbed(t, repo+"/packaging/slurm/*"), globbed(t, repo+"/packaging/grafana/*"),
		globbed(t, repo+"/packaging/man/*")) {
		contains(t, all, "/"+filepath.Base(path)+" ")
	}
	contains(t, all, "/alerts.yml ")
}

// nativeDebs returns the debs for this machine. `make test-on` builds them outside, as a release does, and names their folder.
func nativeDebs(t *testing.T) []string {
	t.Helper()
	dir := os.Getenv("GRESGEN_TEST_DEBS")
	if dir == "" {
		dir = built(t)
	}
	return append(globbed(t, dir+"/*_"+runtime.GOARCH+".deb"), globbed(t, dir+"/*_all.deb")...)
}

// nextDebs repacks debs under a later version, with one more line in the default settings.
func nextDebs(t *testing.T, debs []string) []string {
	t.Helper()
	dir := sim.TempDir(t)
	for _, deb := range debs {
		run(t, dir, "sh", "-ec", `dpkg-deb --raw-extract "$0" tree
			sed -i -E '/^(Version|Depends):/s/([0-9])-1\b/\1-2/' tree/DEBIAN/control
			if [ -f "tree$1" ]; then echo '#new = no' >>"tree$1"; fi
			dpkg-deb -Znone --build tree .
			rm -r tree`, deb, settings)
	}
	return globbed(t, dir+"/*.deb")
}

// The node's root is this machine's Debian under an overlay, with its own apt, dpkg, systemd and slurmd.service.
func TestDebsInstallUpgradeAndRemove(t *testing.T) {
	t.Parallel()
	sim.Need(t, "apt-get", "dpkg-deb", "deb-systemd-invoke")
	h := sim.BootSystemd(t, sim.Fixtures["mi210"]())
	debs := nativeDebs(t)
	hideBuiltProgram(h)
	// A container's image forbids restarts, and the index of manual pages is slow to rebuild.
	h.Must(words("rm -f /usr/sbin/policy-rc.d /var/lib/man-db/auto-update")...)
	apt := func(command string, more ...string) string {
		r := h.Expect(0, words("DEBIAN_FRONTEND=noninteractive apt-get -y -o Dir::Etc::SourceList=/dev/null "+
			"-o Dir::Etc::SourceParts=/dev/null -o Dpkg::Options::=--force-confold "+command, more...))
		return r.Out + r.Err
	}

	lacks(t, apt("install", debs...), "gresgen: ", "Failed")
	equal(t, "the fragment's size", h.Must("stat", "-c", "%s", fragment), "0")
	contains(t, h.Must("systemd-analyze", "unit-paths"), "/usr/lib/systemd/system")
	h.Expect(1, words("systemctl --root=/ is-enabled gresgen"), "disabled")
	startPackagedSlurmd(t, h)
	h.Expect(0, words("srun --gpus=2 gresgen verify"), "ok: the runtime")
	slurm := func() string {
		return property(h, "slurmd", "MainPID") + "\n" + h.Must("sh", "-c", "cat "+sim.SlurmDir+"/*.conf "+fragment)
	}
	before := slurm()

	apt("install --reinstall", debs...)
	equal(t, "a daemon that nobody started", property(h, "gresgen", "ActiveState"), "inactive")
	h.Put(settings, "drain = yes")
	h.Must("gresgen", "accept")
	accepted := h.Must("cat", "/var/lib/gresgen/accepted.json")
	h.Must(words("systemctl --root=/ enable gresgen")...)
	h.Must("systemctl", "start", "gresgen")
	daemon := property(h, "gresgen", "MainPID")

	lacks(t, apt("install", nextDebs(t, debs)...), "gresgen: ", "Failed")
	contains(t, h.Must("dpkg-query", "--show", "gresgen-slurmd"), "-2")
	equal(t, "Slurm after the upgrade", slurm(), before)
	equal(t, "the settings", h.Get(settings), "drain = yes\n")
	contains(t, h.Get(settings+".dpkg-dist"), "#new = no")
	equal(t, "the daemon", property(h, "gresgen", "ActiveState"), "active")
	if property(h, "gresgen", "MainPID") == daemon {
		t.Error("the upgrade left the old daemon running")
	}
	h.Must("test", "-L", daemonEnabled)

	contains(t, apt("remove gresgen"), "remove the line '"+include+"'", "Slurm has no GPUs here")
	h.Expect(1, words("test -e /usr/bin/gresgen"))
	h.Expect(1, words("test -L "+daemonEnabled))
	equal(t, "the daemon after removal", property(h, "gresgen", "ActiveState"), "inactive")
	equal(t, "the settings after removal", h.Get(settings), "drain = yes\n")
	equal(t, "the state after removal", h.Must("cat", "/var/lib/gresgen/accepted.json"), accepted)

	h.Put("/etc/gresgen/conf.d/site.conf", "undrain = yes")
	apt("purge gresgen gresgen-slurmd")
	equal(t, "the settings after the purge", h.Must(words("find /etc/gresgen -type f")...), "/etc/gresgen/conf.d/site.conf")
	h.Expect(1, words("test -e /var/lib/gresgen"))
	equal(t, "Slurm after the purge", slurm(), before)
	// Until the next boot, slurmd starts on the last fragment.
	h.Remove("/run/slurmd.log")
	h.Must("systemctl", "restart", "slurmd")
	h.AwaitFile("/run/slurmd.log", "slurmd started on")
	h.Must(words("srun --gpus=4 true")...)
}
