// Package tests runs the built program on simulated nodes, with the real libraries, Slurm and systemd.
package tests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/tests/sim"
)

const (
	fragment = "/run/gresgen/gres.conf"
	include  = "Include " + fragment
	settings = "/etc/gresgen/gresgen.conf"
	// noController is a setting that saves the wait for a controller which is not running.
	// A short slurm_timeout would do so too, but it also limits the reading of slurm.conf.
	noController = "scontrol = /bin/false\n"
)

// binDir holds the built program, and repo is the checkout.
var binDir, repo string

const binVariable = "GRESGEN_TEST_BIN"

func TestMain(m *testing.M) {
	sim.Main()
	if os.Getenv(stopwatchVariable) != "" {
		stopwatch(os.Args[1:])
		return
	}
	code, err := withProgram(m)
	if err != nil {
		fmt.Println(err)
	}
	os.Exit(code)
}

func withProgram(m *testing.M) (code int, err error) {
	repo, err = filepath.Abs("..")
	if err != nil {
		return 1, err
	}
	if sim.UnderOwnKernel() { // The test outside has built the program, and put it first on the path.
		binDir = os.Getenv(binVariable)
		return m.Run(), nil
	}
	binDir, err = os.MkdirTemp("", "gresgen-bin-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(binDir) }()
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", binDir, "../cmd/gresgen")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("%w\n%s", err, out)
	}
	path := binDir + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
	if prefix := os.Getenv("SLURM_PREFIX"); prefix != "" {
		path = prefix + "/bin:" + prefix + "/sbin:" + path
	}
	err = cmp.Or(os.Setenv("PATH", path), os.Chmod(binDir, 0o755))
	if err != nil {
		return 1, err
	}
	return m.Run(), nil
}

// tool returns a file that .ci/run installs from conda-forge.
func tool(t testing.TB, path string) string {
	t.Helper()
	return existing(t, filepath.Join(cmp.Or(os.Getenv("GRESGEN_TEST_TOOLS"), "/opt/gresgen-test"), path))
}

func existing(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs %s", path)
	}
	return path
}

var rsmiReleases = []string{"debian", "5.7.1", "7.0.2"}

func rsmiLib(t testing.TB, release string) string {
	t.Helper()
	if release == "debian" {
		found, _ := filepath.Glob("/usr/lib/*-linux-gnu/librocm_smi64.so") // The pattern is valid.
		path, _ := filepath.EvalSymlinks(existing(t, append(found, "/usr/lib/librocm_smi64.so")[0]))
		return path
	}
	return tool(t, "rocm-smi-"+release+"/lib/librocm_smi64.so")
}

func boot(t testing.TB, fixture string) *sim.Host {
	t.Helper()
	h := sim.Boot(t, sim.Fixtures[fixture]())
	if fixture == "mi300x-cpx" {
		// A newer library opens 68,000 files here, which can outlast the default limits on a busy machine.
		h.Put("/etc/gresgen/conf.d/slow-library.conf", "timeout = 1m\nlibrary_timeout = 1m")
	}
	return h
}

func removeLibrary(h *sim.Host) {
	h.Must("sh", "-c", "rm -f /usr/lib*/librocm_smi64.so* /usr/lib/*-linux-gnu/librocm_smi64.so*")
}

// words splits a command line that has no quoting.
func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

// cluster runs the hook and a one-node Slurm from gresgen's own node line.
func cluster(h *sim.Host, lines ...string) {
	h.Configure(include, append(lines, h.Must(words("gresgen detect --format node")...))...)
	h.Must(words("gresgen apply --wait 0")...)
	h.StartController()
	h.StartSlurmd()
}

func equal(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func lacks(t testing.TB, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Errorf("unwanted %q in:\n%s", text, got)
		}
	}
}

// run returns the output of a command on the real machine, which has to succeed.
func run(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// findingsOf runs a command of gresgen's for its JSON.
func findingsOf(t testing.TB, h *sim.Host, command string, before ...string) (code int, findings []gres.Finding) {
	t.Helper()
	r := h.Run(append(before, words("gresgen "+command+" --format json")...)...)
	var report struct{ Findings []gres.Finding }
	if err := json.Unmarshal([]byte(r.Out), &report); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, r)
	}
	return r.Code, report.Findings
}

// expectWarnings demands success, and exactly these codes among the warnings.
func expectWarnings(t testing.TB, h *sim.Host, command string, want ...string) {
	t.Helper()
	code, findings := findingsOf(t, h, command)
	var got []string
	for _, f := range findings {
		if f.Severity != gres.Info {
			got = append(got, f.Code)
		}
	}
	if code != 0 || !slices.Equal(got, want) {
		t.Errorf("%s: exit %d and %q, want 0 and %q: %v", command, code, got, want, findings)
	}
}
