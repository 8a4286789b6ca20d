package tests

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/tests/sim"
)

// releases has the commit of each release, whose API and files every later one has to honour.
var releases = map[string]string{"0.1.0": "7eb3975", "0.2.0": "cb38b7b", "0.3.0": "22fd5ac"}

const lastRelease = "0.3.0"

// sourceOf returns a copy of a release's source.
func sourceOf(t *testing.T, version string) string {
	t.Helper()
	sim.Need(t, "git", "tar")
	if exec.Command("git", "-C", repo, "cat-file", "-e", releases[version]).Run() != nil {
		t.Skipf("needs commit %s in the history", releases[version])
	}
	dir := sim.TempDir(t)
	run(t, repo, "git", "archive", "--output", dir+"/source.tar", releases[version])
	run(t, dir, "tar", "-xf", "source.tar")
	return dir
}

// forEachRelease runs a test with the source of each release.
func forEachRelease(t *testing.T, test func(t *testing.T, version, source string)) {
	for version := range releases {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version, sourceOf(t, version))
		})
	}
}

// The last release's API holds that of all earlier ones.
func TestReleasedAPIStillHolds(t *testing.T) {
	t.Parallel()
	apidiff, old := tool(t, "bin/apidiff"), sourceOf(t, lastRelease)
	for _, name := range []string{"gres", "slurmconf", "rsmi"} {
		path := "github.com/gresgen/gresgen/" + name
		run(t, old, apidiff, "-w", name+".api", path)
		equal(t, "incompatible changes in "+name, run(t, repo, apidiff, "-incompatible", old+"/"+name+".api", path), "")
	}
}

func TestReleasedFilesStillOpen(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, version, source string) {
		run(t, source, "make", "build")
		old := source + "/bin/gresgen"
		openReleasedFiles(t, old)
		if version != "0.1.0" { // It had no prolog, and did not read the kernel's log.
			takeOverJobAndReason(t, old)
		}
		if version == "0.3.0" {
			takeOverRecords(t, old)
		}
	})
}

// The old release notes a job, and drains the node for two logged faults. This one ends that job, and returns the node after a reboot.
func takeOverJobAndReason(t *testing.T, old string) {
	for _, stateless := range []bool{false, true} {
		h := boot(t, "a100")
		h.Put(settings, "source = kernel\nrecheck = 0\ndrain = yes\nundrain = yes\nquiet_period = 0\ntextfile = "+metricsFile)
		h.Configure(include, h.Must(old, "detect", "--format", "node"))
		h.Must(old, "apply")
		h.StartController()
		h.StartSlurmd()
		h.Must(old, "accept")
		const job = "SLURM_JOB_ID=6 SLURM_JOB_GPUS=2,3 "
		h.Must(words(job + old + " prolog")...)
		h.Must("gresgen", "health")
		contains(t, h.Get(metricsFile), `{index="2",job_id="6"`, `{index="3",job_id="6"`)
		h.Must(words(job + "gresgen epilog")...)
		equal(t, "the notes after the job", h.Must("ls", "/run/gresgen/jobs"), "")

		h.Log(fatalXid)
		h.Log("NVRM: Xid (PCI:0000:14:00): 48, pid=7, name=train, DBE")
		h.Expect(1, words(old+" health"), "drained the node", "; also xid ")
		given := h.State()
		h.Expect(1, words("gresgen health"), "the node is drained")
		equal(t, "the node's state and reason", h.State(), given)

		if stateless {
			h.Remove("/var/lib/gresgen")
		}
		newBoot(h, "/run/boot")
		h.Expect(0, words("gresgen health"), "returned the node")
		h.AwaitState("idle|")
	}
}

// The old release has stored one job and samples another at the upgrade. Then it goes on storing beside this one, as another node.
func takeOverRecords(t *testing.T, old string) {
	h := boot(t, "mi210")
	count(h, 0)
	r := prepareRecording(t, h, "source = kernel")
	h.Must("install", old, "/usr/local/bin/gresgen")
	h.Env = append(h.Env, "PATH=/usr/local/bin:"+os.Getenv("PATH"))
	cluster(h, prologLine, epilogLine, "DefMemPerCPU=1")
	startDaemon(h)
	r.await(r.submit("--gpus=2 --account=physics"), "busy=0.25")
	r.end("1")
	stored := r.jobs("1")
	r.await(r.submit("--gpus=1"), "busy=0.25")
	count(h, 300)

	h.Stop("TERM", "gresgen")
	h.Must("install", binDir+"/gresgen", "/usr/local/bin/gresgen")
	startDaemon(h)
	count(h, 700)
	r.end("2")
	r.expect("2", "2 finished\nc1 renderD128 busy=0.25 peak=11534336 joules=700 []")
	if diff := cmp.Diff(stored, r.jobs("1")); diff != "" {
		t.Error("the old record has changed:", diff)
	}

	h.Put("/run/c2.conf", noController+"source = kernel\ndir = /run/c2\nstate_dir = /run/c2-state\nusage_dir = "+usageDir)
	for _, step := range []string{"prolog", "epilog"} {
		h.Must(words("SLURMD_NODENAME=c2 SLURM_JOB_ID=3 SLURM_JOB_UID=65534 SLURM_JOB_USER=nobody SLURM_JOB_GPUS=0", old,
			"--config=/run/c2.conf", step)...)
	}
	r.await("3", "3 finished")
	for _, reader := range [][]string{nil, asNobody} {
		h.Expect(0, slices.Concat(reader, words("gresgen usage --by user")), "3 GPU jobs")
	}
}

func openReleasedFiles(t *testing.T, old string) {
	for _, fixture := range []string{"mi250x", "a100-mig"} {
		h := boot(t, fixture)
		h.Put("/run/snapshot", h.Must(old, "snapshot"))
		h.Put("/run/record", h.Must(old, "detect", "--format", "json"))
		for _, command := range []string{"detect --from /run/snapshot --format gres", "detect --from /run/snapshot --format node",
			"merge --format gres /run/record"} {
			equal(t, command, h.Must(words("gresgen "+command)...), h.Must(words(old+" "+command)...))
		}
		var was, is map[string]json.RawMessage
		if err := errors.Join(json.Unmarshal([]byte(h.Get("/run/record")), &was),
			json.Unmarshal([]byte(h.Must(words("gresgen detect --format json --from /run/snapshot")...)), &is)); err != nil {
			t.Fatal(err)
		}
		for _, member := range words("name accelerator cpu memory_mib left_out slurm") {
			equal(t, member, string(is[member]), string(was[member]))
		}
	}

	// The old release drains the node, and this one takes over its record, its error counts and its reason.
	h := boot(t, "mi210")
	h.Put(settings, "source = kernel\nrecheck = 0\ndrain = yes\nundrain = yes\nquiet_period = 0\ndrain_uncorrectable = yes")
	h.Configure(include, mi210Line)
	h.Must(old, "apply")
	h.StartController()
	h.StartSlurmd()
	counter := sim.PCI(sim.Address(0), "ras/umc_err_count")
	h.Put(counter, "ue: 5\nce: 0")
	h.Must(old, "accept")
	bringBack := h.Hide(sim.PCI(sim.Address(1), ""))
	h.Expect(1, words(old+" health"), "drained the node")
	h.Expect(1, words("gresgen health"), "the node is drained")
	bringBack()
	h.Expect(0, words("gresgen health"), "returned the node")
	h.Put(counter, "ue: 6\nce: 0")
	h.Expect(1, words("gresgen health"), "new uncorrectable errors (1)")
}

func TestArm64(t *testing.T) {
	t.Parallel()
	sim.Need(t, "qemu-aarch64")
	libraries := filepath.Dir(filepath.Dir(existing(t, "/usr/aarch64-linux-gnu/lib/libc.so.6")))
	program := sim.TempDir(t) + "/gresgen"
	run(t, repo, "env", "GOARCH=arm64", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", program, "./cmd/gresgen")
	h := boot(t, "grace-hopper")
	emulated := "qemu-aarch64 -L " + libraries + " " + program
	r := h.Expect(0, words(emulated+" detect --format node -v"), "tried /usr/lib/aarch64-linux-gnu/libnvidia-ml.so.1")
	equal(t, "the node line", strings.TrimSpace(r.Out), h.Must(words("gresgen detect --format node")...))
	// The child cannot start itself under emulation, so this starts it: it opens a library, and misses NVML's functions.
	h.Expect(0, []string{"sh", "-c", emulated + " __ask nvml " + libraries + "/lib/libm.so.6 false 3>&1"}, "nvmlInit_v2")
}
