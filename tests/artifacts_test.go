package tests

import (
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// makeRelease builds beside the program, in the folder that TestMain removes.
var makeRelease = sync.OnceValues(func() (string, error) {
	dir := binDir + "/build"
	// xz takes most of the time of a deb.
	out, err := exec.Command("env", "DPKG_DEB_COMPRESSOR_LEVEL=0", "make", "-C", repo, "release", "BUILDDIR="+dir).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("make release: %w\n%s", err, out)
	}
	return dir, nil
})

// built returns the build folder of `make release`, which runs once for all the tests.
func built(t *testing.T) string {
	t.Helper()
	sim.Need(t, "make", "rpmbuild", "dpkg-buildpackage", "dh")
	dir, err := makeRelease()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func sourceVersion(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(run(t, repo, "make", "-s", "--no-print-directory", "version"))
}

func TestPackagesForARelease(t *testing.T) {
	t.Parallel()
	dir, version := built(t)+"/release", sourceVersion(t)
	want := words(strings.ReplaceAll(`LICENSE NOTICES gresgen-V.tar.gz gresgen-V-1.src.rpm gresgen-V-linux-amd64 gresgen-V-linux-arm64
		gresgen-V-1.x86_64.rpm gresgen-slurmd-V-1.x86_64.rpm gresgen-rsmi-V-1.x86_64.rpm gresgen-rocm-release-V-1.x86_64.rpm
		gresgen-V-1.aarch64.rpm gresgen-slurmd-V-1.aarch64.rpm
		gresgen_V-1_amd64.deb gresgen_V-1_arm64.deb gresgen-slurmd_V-1_all.deb gresgen-rsmi_V-1_amd64.deb`, "V", version))
	slices.Sort(want)
	checked := words(strings.ReplaceAll(run(t, dir, "env", "LC_ALL=C", "sha256sum", "--check", "SHA256SUMS"), ": OK", ""))
	slices.Sort(checked)
	equal(t, "the files with a right sum", strings.Join(checked, "\n"), strings.Join(want, "\n"))

	for arch, rpmArch := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
		deb, rpm := sim.TempDir(t), sim.TempDir(t)
		run(t, "", "dpkg-deb", "--extract", globbed(t, dir+"/gresgen_*_"+arch+".deb")[0], deb)
		run(t, rpm, "sh", "-c", `rpm2archive - <"$0" | tar -xz`, dir+"/gresgen-"+version+"-1."+rpmArch+".rpm")
		for program, notices := range map[string]string{
			dir + "/gresgen-" + version + "-linux-" + arch: dir + "/NOTICES",
			deb + "/usr/bin/gresgen":                       deb + "/usr/share/doc/gresgen/copyright",
			rpm + "/usr/bin/gresgen":                       globbed(t, rpm+"/usr/share/licenses/*/NOTICES")[0],
		} {
			info, err := buildinfo.ReadFile(program)
			if err != nil {
				t.Fatal(err)
			}
			contains(t, info.String(), "GOARCH="+arch, "CGO_ENABLED=0")
			expectNotices(t, read(t, notices), info)
		}
	}

	sim.Need(t, "qemu-aarch64")
	h, plain := boot(t, "mi210"), dir+"/gresgen-"+version+"-linux-"
	for _, program := range []string{plain + "amd64", "qemu-aarch64 -L " + existing(t, "/usr/aarch64-linux-gnu") + " " + plain + "arm64"} {
		h.Expect(0, words(program+" --version"), "version "+version)
		h.Expect(0, words(program+" detect --source kernel --format node"), "Gres=gpu:mi210:4")
	}
}

// expectNotices demands a notice for each module in a program and no other, under a licence that the spec names.
func expectNotices(t *testing.T, notices string, program *buildinfo.BuildInfo) {
	t.Helper()
	var linked, named, licences []string
	for _, module := range program.Deps {
		linked = append(linked, module.Path+" "+module.Version)
	}
	for _, notice := range strings.Split(notices, "\n== ")[1:] {
		module, text, _ := strings.Cut(notice, "\n")
		named = append(named, module)
		text = strings.Join(words(text), " ")
		before := len(licences)
		for licence, phrase := range map[string]string{
			"Apache-2.0":   "Under the Apache License 2.0",
			"BSD-3-Clause": "may be used to endorse or promote products",
			"MIT":          "Permission is hereby granted, free of charge",
		} {
			if strings.Contains(text, phrase) {
				licences = append(licences, licence)
			}
		}
		if len(licences) == before {
			t.Errorf("%s has another licence: add it here and to the spec", module)
		}
	}
	slices.Sort(linked)
	slices.Sort(named)
	slices.Sort(licences)
	equal(t, "the modules with a notice", strings.Join(named, "\n"), strings.Join(linked, "\n"))
	contains(t, read(t, repo+"/rpm/gresgen.spec"), " "+strings.Join(slices.Compact(licences), " AND ")+"\n")
}
