package tests

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestLibrariesGiveTheKernelsFragment(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"mi210-three-orders", "mi250x", "mi300x"} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			h := boot(t, fixture)
			want := h.Must(words("gresgen detect --format gres --source kernel")...)
			for _, release := range rsmiReleases {
				for _, source := range []string{"rsmi", "auto"} {
					r := h.Expect(0, words("gresgen detect --format gres --source "+source, "--rsmi-lib", rsmiLib(t, release)))
					equal(t, release+" as "+source, r.Out+r.Err, want+"\n")
				}
			}
			h.Expect(0, slices.Concat(asNobody, words("gresgen detect --source rsmi")), "(ok)")
			equal(t, "/dev/shm", h.Must("ls", "/dev/shm"), "")
		})
	}
}

func TestOldLibraryMissesPartitions(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi300x-cpx")
	h.Expect(0, words("gresgen detect --format node --rsmi-lib", rsmiLib(t, "5.7.1")), "the library sees 8 of 63", "gpu:mi300x_cpx:63")
	h.Expect(0, words("gresgen detect --format node --source rsmi --rsmi-lib", rsmiLib(t, "5.7.1")), "[index-shift]", "gpu:mi300x_cpx:8")
	r := h.Expect(0, words("gresgen detect --rsmi-lib", rsmiLib(t, "7.0.2")), "(ok)")
	lacks(t, r.Err, "[library-")
}

func TestNoLibrary(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	removeLibrary(h)
	r := h.Expect(0, words("gresgen detect --format node"), "lib not found", "install rocm-smi-lib", "gpu:mi210:4")
	if strings.Count(r.Err, "\n") != 1 {
		t.Errorf("want one warning, got %s", r.Err)
	}
	h.Expect(0, words("ROCM_PATH=/run/rocm gresgen detect -v"), "tried /run/rocm/lib/librocm_smi64.so*",
		"tried /opt/rocm/lib/", "tried /usr/lib64/")
	h.Expect(3, words("gresgen detect --source rsmi"), "lib not found")
	h.Expect(0, words("gresgen doctor"), "lib not found", "gresgen does not need it")
	equal(t, "the warnings of a node without GPUs", boot(t, "cpu-only").Expect(0, words("gresgen detect")).Err, "")
}

func TestRootDistrustsAWritableLibrary(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Mkdir("/run/rocm/lib")
	h.Must("cp", rsmiLib(t, "debian"), "/run/rocm/lib/librocm_smi64.so.6")
	removeLibrary(h)
	h.Expect(0, words("ROCM_PATH=/run/rocm gresgen detect"), "/run/rocm/lib/librocm_smi64.so.6 (ok)")
	h.Must("chmod", "777", "/run/rocm")
	h.Expect(0, words("ROCM_PATH=/run/rocm gresgen detect"), "others can write to /run/rocm", "lib not found")
	h.Expect(0, words("gresgen detect --rsmi-lib /run/rocm"), "(ok)")
}

// lease makes every other process's open of a file block.
func lease(t *testing.T, path string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		t.Cleanup(func() { f.Close() })
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestHookSurvivesTheLibrary(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(t *testing.T, h *sim.Host, library string) string
		says  string
		shm   string
	}{
		"truncated": {spoil: func(_ *testing.T, h *sim.Host, library string) string {
			h.Must("sh", "-c", "head -c 100000 "+library+" >/run/short.so")
			return "/run/short.so"
		}, says: "crashed (SIGBUS while loading)"},
		"no library at all": {spoil: func(_ *testing.T, h *sim.Host, _ string) string {
			h.Put("/run/text.so", "INPUT(librocm_smi64.so.1)")
			return "/run/text.so"
		}, says: "cannot be loaded"},
		"empty mutex files": {spoil: func(_ *testing.T, h *sim.Host, library string) string {
			h.Must("sh", "-c", "cd /dev/shm && touch rocm_smi_card0 rocm_smi_card1")
			return library
		}, shm: "rocm_smi_card0\nrocm_smi_card1"},
		"a read blocks it": {spoil: func(t *testing.T, h *sim.Host, library string) string {
			lease(t, h.Root+sim.KFD(3, "gpu_id"))
			return library
		}, says: "hangs (timed out while initialising)"},
		"fails to start": {spoil: func(_ *testing.T, h *sim.Host, library string) string {
			h.Remove("/sys/class/drm")
			return library
		}, says: "failed to initialise"},
	} {
		for _, release := range rsmiReleases {
			t.Run(name+"/"+release, func(t *testing.T) {
				t.Parallel()
				library, h := rsmiLib(t, release), boot(t, "mi210")
				want := h.Must(words("gresgen detect --format gres --source kernel")...)
				r := h.Expect(0, words("gresgen apply --rsmi-lib", c.spoil(t, h, library)), c.says)
				if c.says == "" {
					equal(t, "warnings", r.Err, "")
					h.Expect(1, words("gresgen doctor"), "[stale-mutex]", "rm /dev/shm/rocm_smi_*")
				}
				equal(t, "the fragment", h.Get(fragment), want+"\n")
				equal(t, "/dev/shm", h.Must("ls", "/dev/shm"), c.shm)
				h.AwaitOutput("exit 1", "pgrep", "-f", "__ask")
			})
		}
	}
}

// Without a private /dev/shm, a child that is killed in rsmi_init could wedge every later user.
func TestSharedChildIsLeftToFinish(t *testing.T) {
	t.Parallel()
	library, h := rsmiLib(t, "debian"), boot(t, "mi210")
	label := sim.PCI(sim.Address(0), "hwmon/hwmon0/temp2_label")
	h.Block(label)
	h.Expect(0, words("setpriv --bounding-set=-sys_admin gresgen detect --rsmi-lib", library),
		"hangs", "raise both library_timeout and timeout", "gpu:mi210:4")
	h.Must("pgrep", "-f", "__ask")
	h.Start("/run/writer.log", "sh", "-c", "while echo junction >"+label+"; do sleep 0.1; done")
	h.AwaitOutput("exit 1", "pgrep", "-f", "__ask")
	equal(t, "empty mutex files", h.Must("find", "/dev/shm", "-type", "f", "-empty"), "")
}

func TestSnapshotReplaysTheSame(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi300x-cpx")
	h.Configure(include, "NodeName=c1 Sockets=2 CoresPerSocket=48 ThreadsPerCore=2 Gres=gpu:MI300X:63")
	snapshot := h.Must("gresgen", "snapshot")
	lacks(t, snapshot, "SERIAL", "MemFree", "boot_id")
	equal(t, "a second snapshot", h.Must("gresgen", "snapshot"), snapshot)

	elsewhere := boot(t, "cpu-only")
	elsewhere.Configure("", "NodeName=c1 CPUs=1 Gres=gpu:cpx:63")
	elsewhere.Put("/run/c1.snapshot", snapshot)
	for _, command := range []string{"detect", "detect --format json", "detect --format gres", "topo"} {
		equal(t, command, elsewhere.Run(words("gresgen "+command+" --from /run/c1.snapshot")...).String(),
			h.Run(words("gresgen "+command)...).String())
	}
	elsewhere.Expect(0, words("gresgen detect --from /run/c1.snapshot --slurm-conf", sim.SlurmDir+"/slurm.conf"), "Gres=gpu:cpx:63")
}
