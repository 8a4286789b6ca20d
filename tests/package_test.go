package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

var packageNames = []string{"gresgen", "gresgen-rocm-release", "gresgen-rsmi", "gresgen-slurmd"}

// packages are three builds of the RPMs: a release, its upgrade, and one as in OpenHPC's tree.
type packages struct{ first, upgrade, ohpc, source, standIns string }

func buildPackages(t *testing.T) packages {
	t.Helper()
	sim.Need(t, "dnf", "createrepo_c")
	boot(t, "cpu-only") // skips without root
	top := built(t) + "/rpm"
	p := packages{top + "/RPMS/x86_64", top + "/upgrade/x86_64", top + "/ohpc/x86_64", top + "/SRPMS", top + "/stand-ins/x86_64"}
	rebuild := func(spec, into string, more ...string) {
		// With no module cache, the build can use only the vendored sources.
		run(t, repo, slices.Concat([]string{"env", "GOMODCACHE=" + top + "/no-modules", "rpmbuild", "-bb", "--nodeps",
			"--define", "_topdir " + top, "--define", "_rpmdir " + filepath.Dir(into)}, more, []string{spec})...)
	}
	rebuild("rpm/gresgen.spec", p.upgrade, "--define", "build_number 2")
	if err := os.WriteFile(top+"/SOURCES/OHPC_macros", []byte("%define PROJ_NAME ohpc\n%define PROJ_DELIM -ohpc\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	rebuild("rpm/gresgen.spec", p.ohpc)
	rebuild("tests/testdata/stand-ins.spec", p.standIns)
	return p
}

func globbed(t *testing.T, pattern string) []string {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return files
}

// serve makes dnf on the node know only a repository of the files that match some patterns.
func serve(h *sim.Host, patterns ...string) {
	h.Must("sh", "-c", "mkdir -p /run/repo && cp "+strings.Join(patterns, " ")+" /run/repo && createrepo_c -q /run/repo")
	h.Put("/usr/local/bin/dnf", `#!/bin/sh
exec /usr/bin/dnf --releasever=9 --noplugins --nogpgcheck --refresh --repofrompath=test,file:///run/repo --repo=test "$@"`)
	h.Must("chmod", "755", "/usr/local/bin/dnf")
	h.Env = append(h.Env, "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin")
}

func installed(h *sim.Host, root string) string {
	names := strings.Fields(h.Must("rpm", "--root", root, "-qa", "--qf", "%{NAME}-%{RELEASE}\n"))
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestPackages(t *testing.T) {
	t.Parallel()
	p := buildPackages(t)
	for name, test := range map[string]func(*testing.T, packages){
		"lint": lintPackages, "dnf": installUpgradeRemove, "script": runScript, "recipe": runRecipe, "bats": runBats,
		"upgrade": upgradeFromReleases,
		"hook":    hookUnderSystemd, "dynamic": dynamicUnderSystemd, "daemon": daemonUnderSystemd,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func lintPackages(t *testing.T, p packages) {
	sim.Need(t, "rpmlint", "man")
	rpms := append(globbed(t, filepath.Dir(p.first)+"/*/*.rpm"), globbed(t, p.source+"/*.src.rpm")...)
	contains(t, run(t, repo, words("rpmlint --strict -r rpm/gresgen.rpmlintrc", rpms...)...), " 0 errors, 0 warnings")
	needs := func(name string) string {
		rpm := globbed(t, p.first+"/"+name+"-[0-9]*")[0]
		lines := strings.Split(strings.TrimSpace(run(t, "", "rpm", "-qp", "--requires", "--recommends", rpm)), "\n")
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return strings.HasPrefix(line, "rpmlib(") || strings.HasPrefix(line, "config(")
		})
		for i := range lines {
			lines[i], _, _ = strings.Cut(lines[i], " = ")
		}
		return strings.Join(slices.Compact(lines), ", ")
	}
	equal(t, "what gresgen needs", needs("gresgen"), "/bin/sh, libc.so.6()(64bit), libdl.so.2()(64bit), libpthread.so.0()(64bit)")
	equal(t, "what gresgen-slurmd needs", needs("gresgen-slurmd"), "/bin/sh, gresgen")
	equal(t, "what gresgen-rsmi needs", needs("gresgen-rsmi"), "gresgen-slurmd, (rocm-smi-lib or rocm-smi)")
	equal(t, "what gresgen-rocm-release needs", needs("gresgen-rocm-release"), "")
	onARM := globbed(t, filepath.Dir(p.first)+"/aarch64/gresgen-slurmd-*")[0]
	equal(t, "what gresgen-slurmd replaces on aarch64", run(t, "", "rpm", "-qp", "--obsoletes", onARM), "gresgen-rsmi < 0.3.0\n")
	contains(t, run(t, "", "rpm", "-qp", "--licensefiles", globbed(t, p.first+"/gresgen-[0-9]*")[0]), "/LICENSE\n", "/NOTICES\n")
	equal(t, "man's warnings", run(t, repo, "sh", "-c", "man --warnings -l packaging/man/* >/dev/null"), "")
}

func installUpgradeRemove(t *testing.T, p packages) {
	h := boot(t, "cpu-only")
	dnf := func(root, command string) { h.Must(words("dnf -y --installroot=" + root + " " + command)...) }
	serve(h, p.first+"/*", p.standIns+"/base-*")
	dnf("/run/without", "install gresgen-rsmi")
	equal(t, "without the library", installed(h, "/run/without"), "base-1 gresgen-1 gresgen-rsmi-1 gresgen-slurmd-1")

	serve(h, p.standIns+"/rocm-smi-lib-*")
	dnf("/run/root", "install gresgen-slurmd")
	equal(t, "a site without AMD GPUs", installed(h, "/run/root"), "base-1 gresgen-1 gresgen-slurmd-1")
	dnf("/run/root", "install gresgen-rsmi gresgen-rocm-release")
	h.Put("/run/root"+settings, "drain = yes")
	serve(h, p.upgrade+"/*")
	dnf("/run/root", "upgrade")
	equal(t, "after the upgrade", installed(h, "/run/root"),
		"base-1 gresgen-2 gresgen-rocm-release-2 gresgen-rsmi-2 gresgen-slurmd-2 rocm-smi-lib-1")
	equal(t, "the settings", h.Get("/run/root"+settings), "drain = yes\n")
	contains(t, h.Get("/run/root/etc/yum.repos.d/gresgen-rocm.repo"), "/el$releasever/", "gpgcheck=1")
	dnf("/run/root", "remove "+strings.Join(packageNames, " "))
	lacks(t, installed(h, "/run/root"), "gresgen")
	equal(t, "the settings after removal", h.Get("/run/root"+settings+".rpmsave"), "drain = yes\n")
}

// hideBuiltProgram leaves the node only the gresgen that a package installs.
func hideBuiltProgram(h *sim.Host) {
	h.Env = append(h.Env, "PATH="+strings.ReplaceAll(os.Getenv("PATH"), binDir+":", ""))
}

// install puts packages on the node itself, scriptlets and all, and has their program take the place of the built one.
func install(t *testing.T, h *sim.Host, pattern string) sim.Result {
	hideBuiltProgram(h)
	return h.Expect(0, words("rpm -U --nodeps", globbed(t, pattern)...))
}

func runBats(t *testing.T, p packages) {
	sim.Need(t, "bats")
	h := boot(t, "mi210")
	install(t, h, p.ohpc+"/*")
	cluster(h)
	lacks(t, h.Expect(0, words("bats --tap", repo+"/packaging/openhpc/gresgen.bats"), "ok 4 ").Out, "skip")
}

// Both other ways to install give a program that does the main job outside the checkout.
func TestInstallFromSource(t *testing.T) {
	t.Parallel()
	sim.Need(t, "make", "git")
	h, dir := boot(t, "mi210"), sim.TempDir(t)
	run(t, repo, "sh", "-c", `mkdir "$0/src" && cp -r Makefile go.* cmd gres internal packaging rpm rsmi slurmconf "$0/src"`, dir)
	run(t, dir+"/src", "make")
	h.Must("sh", "-ec", `mkdir /run/no-go; ln -s $(for name in make sh sed uname install ln; do command -v $name; done) /run/no-go`)
	h.Must("PATH=/run/no-go", "make", "-C", dir+"/src", "install")
	h.Must(words("ls -L /usr/libexec/gresgen/prolog /usr/local/share/doc/gresgen/alerts.yml /usr/local/share/doc/gresgen/gresgen.json")...)
	run(t, dir+"/src", "sh", "-c",
		"rm -r bin && git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test && git tag v0.0.1")
	// The module comes through git, and its dependencies from the cache that built these tests.
	cache := strings.TrimSpace(run(t, repo, "go", "env", "GOMODCACHE"))
	run(t, repo, "go", "mod", "download")
	run(t, dir, "env", "GOBIN="+dir+"/go", "GOMODCACHE="+dir+"/modules", "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
		"GOPROXY=file://"+cache+"/cache/download", "GONOPROXY=github.com/gresgen", "GOSUMDB=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+"/src.insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/gresgen/gresgen",
		"go", "install", "github.com/gresgen/gresgen/cmd/gresgen@v0.0.1")
	versions := map[string]string{"/usr/local/bin/gresgen": "version 0.", dir + "/go/gresgen": "version v0.0.1"}
	for program, version := range versions {
		h.Remove("/run/gresgen")
		h.Expect(0, []string{program, "--version"}, version)
		h.Must(program, "apply")
		contains(t, h.Get(fragment), "Type=mi210 File=/dev/dri/renderD131 Cores=8-15 Links=1,1,1,-1 ")
	}
}
